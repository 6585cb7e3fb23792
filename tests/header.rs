//! The committed header is what cbindgen makes of the source.

use std::path::Path;

#[test]
fn header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let mut generated = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/capi/mod.rs"));
    builder.generate().unwrap().write(&mut generated);

    let header = root.join("include/jitney.h");
    if std::env::var_os("JITNEY_UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    let is_current = std::fs::read(header).unwrap() == generated;
    assert!(is_current, "include/jitney.h is stale: run `JITNEY_UPDATE_HEADER=1 cargo test --test header`");
}
