//! Puts the optimizer's objects, the *pieces*, to use: in their module, and through the cache in its later runs.
//!
//! A piece holds no address, only names. So one from the cache is added just as a new one is, and a call that was meant for
//! a piece which is not there goes through the stub.

use super::Event;
use super::counts::SiteId;
use super::module::{Body, State, StubbedModule};
use super::old_code::{CodeId, Piece};
use crate::compile::request::bodies_called_by;
use crate::compile::split::LOOP_SUFFIX;
use crate::compile::{Digest, ListedPiece, digest_of};
use crate::error::{Result, error};
use crate::os::background::admitting_forks;
use crate::os::finally;
use crate::session::{Extension, Session};

impl StubbedModule {
    /// Makes a piece the next version, or with a site the continuation of that loop.
    pub fn add_piece(&self, session: &Session, object: Vec<u8>, site: Option<SiteId>) -> Result<()> {
        if !self.is_live(session) {
            return Ok(());
        }
        let digest = (!self.has_hooks()).then(|| digest_of(&object));
        let to_keep = self.stored_digest().zip(digest).map(|(first, digest)| (first, digest, object.clone()));
        if self.link_piece(session, object, digest, site)? {
            self.tiers.record(if site.is_some() { Event::LoopReplacement } else { Event::Reoptimization });
        }
        if let Some((first, digest, object)) = to_keep {
            let list = self.state().pieces_in_use();
            admitting_forks(|| session.driver().keep_piece(first, digest, &object, &list));
        }
        Ok(())
    }

    /// Adds the pieces that an earlier run has left in the cache. No failure is the module's: hot code will ring again.
    pub fn restore_pieces(&self, session: &Session) {
        let Some(first) = self.stored_digest().filter(|_| !self.has_hooks()) else { return };
        // It stops at the first gap, since a recursive function's loop must not move unless the function has a new body.
        session.driver().listed_pieces(first).into_iter().try_for_each(|ListedPiece { digest, continues }| {
            let site = match continues {
                Some((function, index)) => Some(self.state().counters.loop_site(function, index)?),
                None => None,
            };
            self.link_piece(session, session.driver().find_piece(digest)?, Some(digest), site).ok().map(drop)
        });
    }

    /// Of its version 1, if its pieces go in the cache.
    pub fn stored_digest(&self) -> Option<Digest> {
        self.tiered.as_ref()?.digest
    }

    /// What a hook makes depends on more than the module, and may have variables of its own.
    fn has_hooks(&self) -> bool {
        let hooks = self.tiers.hooks();
        hooks.profiler.is_some() || hooks.reoptimizer.is_some()
    }

    /// Says whether any of it has come into use.
    fn link_piece(
        &self,
        session: &Session,
        object: Vec<u8>,
        digest: Option<Digest>,
        site: Option<SiteId>,
    ) -> Result<bool> {
        let called = bodies_called_by(&object).into_iter().filter_map(|name| self.functions().get(name).copied());
        let extension = self.extend(session)?;
        let mut state = self.state();
        let called = Vec::from_iter(called.filter_map(|function| Some((function, state.optimized_code(function)?))));
        let callees = Vec::from_iter(called.iter().map(|&(_, code)| code));
        // Old code may have to stay for good, so a module that is optimized again and again must not get it twice.
        if let Some((code, bodies)) = digest.filter(|_| site.is_none()).and_then(|it| state.codes.find(it, &callees)) {
            return self.advance(&mut state, &extension, bodies, |_| code);
        }
        let named = called.iter().map(|&(function, code)| (self.name_of(function), state.codes.extension(code)));
        let named = Vec::from_iter(named);
        callees.iter().for_each(|&callee| state.codes.hold(callee));
        drop(state);
        let link = || {
            extension.link(object, &named)?;
            match site {
                None => self.install(&extension, callees.clone(), digest),
                Some(site) => self.install_continuation(&extension, callees.clone(), digest, site).map(|()| true),
            }
        };
        finally(link, || callees.iter().for_each(|&callee| self.let_go(&mut self.state().codes, callee)))
    }

    /// Makes an optimized extension the next version, if it has any body that is wanted. It calls into `callees` directly.
    pub fn install(&self, extension: &Extension, callees: Vec<CodeId>, digest: Option<Digest>) -> Result<bool> {
        let bodies = self.bodies_in(extension);
        let piece =
            digest.map(|digest| Piece { listed: ListedPiece { digest, continues: None }, bodies: bodies.clone() });
        let keep = |state: &mut State| state.codes.add(extension.keep(), state.version, callees, piece);
        self.advance(&mut self.state(), extension, bodies, keep)
    }

    /// Makes some bodies the next version. `code` gives what they are in, unless the host has replaced all their functions.
    fn advance(
        &self,
        state: &mut State,
        extension: &Extension,
        mut bodies: Vec<(u32, u64)>,
        code: impl FnOnce(&mut State) -> CodeId,
    ) -> Result<bool> {
        bodies.retain(|&(function, _)| state.functions[function as usize].body != Body::Replaced);
        if bodies.is_empty() {
            return Ok(false);
        }
        state.version += 1;
        let code = code(state);
        state.codes.set_version(code, state.version);
        self.switch(state, extension, &bodies, Body::Optimized, Some(code)).map(|()| true)
    }

    /// It stays for as long as its module, since the first version may always enter it.
    fn install_continuation(
        &self,
        extension: &Extension,
        callees: Vec<CodeId>,
        digest: Option<Digest>,
        site: SiteId,
    ) -> Result<()> {
        let address = extension.address_of(&[self.name_of(site.function), LOOP_SUFFIX].concat());
        let address = address.ok_or_else(|| error!(Internal, "a piece lacks its continuation"))?;
        let continues = site.loop_index.map(|index| (site.function, index));
        let piece = digest.map(|digest| Piece { listed: ListedPiece { digest, continues }, bodies: Vec::new() });
        let state = &mut *self.state();
        let code = state.codes.add(extension.keep(), state.version, callees, piece);
        state.codes.hold(code);
        state.requests.tried_loops.insert(site);
        state.set_continuation(extension, site, address)
    }
}

impl State {
    /// What a function's present body is in, if that is the optimizer's.
    fn optimized_code(&self, function: u32) -> Option<CodeId> {
        Some(self.functions[function as usize]).filter(|it| it.body == Body::Optimized)?.code
    }

    /// Those that a slot leads to from the oldest on, and then the continuations, which may call any of those.
    fn pieces_in_use(&self) -> Vec<ListedPiece> {
        let is_in_a_slot = |code, piece: &Piece| piece.bodies.iter().any(|it| self.optimized_code(it.0) == Some(code));
        let is_in_use =
            |&(code, _, piece): &(_, _, &Piece)| piece.listed.continues.is_some() || is_in_a_slot(code, piece);
        let mut pieces = Vec::from_iter(self.codes.pieces().filter(is_in_use));
        pieces.sort_by_key(|&(_, version, piece)| (piece.listed.continues.is_some(), version));
        pieces.into_iter().map(|(_, _, piece)| piece.listed).collect()
    }
}
