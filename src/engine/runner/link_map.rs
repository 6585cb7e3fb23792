//! Lists on standard error where each object goes, and each of its symbols.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Escaped, Result};
use crate::link::Definition;
use crate::memory::Segment;
use crate::session::{Listener, Loaded, Session};

struct LinkMap;

pub fn print_from_now_on(session: &Session) {
    session.add_listener(Arc::new(LinkMap));
}

impl Listener for LinkMap {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        let line = |at: &Range<u64>, indent, name| {
            format!("{:#014x} {:8} {indent}{}\n", at.start, at.end - at.start, Escaped(name))
        };
        let mut text = line(&loaded.segments[Segment::Code], "", loaded.name.as_deref().unwrap_or_default());
        let definitions = loaded.object.definitions(loaded.addresses)?;
        text.extend(definitions.iter().map(|Definition { name, addresses, .. }| line(addresses, "  ", name)));
        std::io::stderr().write_all(text.as_bytes()).ok();
        Ok(())
    }
}
