//! `ctest` checks declarations, as a `-sys` crate has them. This makes those from the definitions in `src/capi`.

use std::path::PathBuf;

use quote::{quote, ToTokens};
use syn::{Item, Visibility};

fn declaration_of(item: Item) -> Option<String> {
    let is_c = |attributes: &[syn::Attribute]| attributes.iter().any(|it| it.path().is_ident("repr"));
    let declaration = match item {
        Item::Fn(syn::ItemFn { vis: Visibility::Public(_), sig, .. }) if sig.abi.is_some() => {
            let syn::Signature { ident, inputs, output, .. } = sig;
            quote!(extern "C" { pub fn #ident(#inputs) #output; })
        }
        Item::Const(it) if it.ident.to_string().starts_with("JITNEY_") => it.to_token_stream(),
        Item::Type(it) if it.ident.to_string().starts_with("jitney_") => it.to_token_stream(),
        Item::Union(syn::ItemUnion { ident, fields, .. }) => quote!(#[repr(C)] pub union #ident #fields),
        Item::Struct(syn::ItemStruct { attrs, vis: Visibility::Public(_), ident, fields, .. }) => match is_c(&attrs) {
            true => quote!(#[repr(C)] pub struct #ident #fields),
            false => quote!(pub enum #ident {}),
        },
        _ => return None,
    };
    // C does not know whether a function may unwind.
    Some(declaration.to_string().replace("C-unwind", "C") + "\n")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../src/capi");
    println!("cargo::rerun-if-changed=../../include/jitney.h");
    let mut declarations =
        "use std::ffi::{c_char, c_int, c_void};\npub enum LLVMOpaqueModule {}\npub enum LLVMOpaqueValue {}\n"
            .to_owned();
    for file in std::fs::read_dir("../../src/capi")? {
        let items = syn::parse_file(&std::fs::read_to_string(file?.path())?)?.items;
        declarations.extend(items.into_iter().filter_map(declaration_of).filter(|it| !it.contains("enum LLVM")));
    }
    let path = PathBuf::from(std::env::var("OUT_DIR")?).join("declarations.rs");
    std::fs::write(&path, declarations)?;

    let mut generator = ctest::TestGenerator::new();
    generator.header("jitney.h").include("../../include");
    generator.rename_struct_ty(|name| Some(name.to_owned())).rename_union_ty(|name| Some(name.to_owned()));
    generator.rename_type(|name| name.starts_with("LLVM").then(|| format!("struct {name}")));
    ctest::generate_test(&mut generator, path, "checks.rs")?;
    Ok(())
}
