//! Compiles the pieces of a split module. `tier/` decides which, and when.
//!
//! A piece is *sealed* just before its code is generated: its calls are sent through stubs, unless they may go
//! straight to a body. That comes after the passes, which therefore see ordinary calls and can inline them.

use super::{Driver, Job, Source, Work};
use crate::compile::split::Selection;
use crate::compile::{CompileOptions, CompilerKind, IrModule, Split, llvm};
use crate::error::Result;
use crate::os::background;

/// How [`Driver::compile_piece`] treats a piece.
pub struct PieceOptions<'a> {
    /// False if a hook has optimized it already.
    pub runs_passes: bool,
    /// Whether a function's present body, in another object, may be called without its stub.
    pub may_call_directly: &'a dyn Fn(u32) -> bool,
    /// Is asked between LLVM's passes.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Driver {
    /// The variables of a split module, and unless it is lazy the first version of every body.
    ///
    /// That version is compiled from the module itself and all at once. A copy would take longer than the compilation,
    /// and compiling it lazily would move link errors, allocation and locks into the running program.
    pub fn first_version(&self, split: &Split, options: &CompileOptions) -> Job {
        let module = if options.is_lazy() { split.without_bodies() } else { split.whole() };
        let options =
            if options.compiler() == CompilerKind::Tiered { self.first_tier(options) } else { options.clone() };
        Job { work: Work::Module { module, is_shared: true, refusal: None }, options, key: None }
    }

    /// Whoever debugs tiered code has not asked for the baseline compiler, and expects to see variables.
    fn first_tier(&self, options: &CompileOptions) -> CompileOptions {
        let may_be_full = options.compiler() == CompilerKind::Tiered && options.allows_fallback();
        let debug_info = if may_be_full { self.debug_info } else { options.debug_info };
        CompileOptions { compiler: Some(CompilerKind::Baseline), debug_info, ..options.clone() }
    }

    /// The first version of one function of a lazy module.
    pub fn compile_function(&self, split: &Split, function: u32, options: &CompileOptions) -> Result<Vec<u8>> {
        // By now `exit` may have destroyed statics that LLVM's code generator needs.
        if options.compiler() == CompilerKind::Llvm && !background::is_exiting() {
            let piece = split.copy(Selection::Functions(&[function], &|_| false)).private_copy()?;
            self.optimize(&piece, options.level(), options)?;
            split.seal(&piece, Some(&|_| false));
            return self.emit(&piece, options.level(), options);
        }
        let module = split.copy(Selection::FirstVersion(function));
        split.seal(&module, None);
        let options = self.first_tier(options);
        self.generate(Job { work: Work::Module { module, is_shared: false, refusal: None }, options, key: None })
    }

    /// Has LLVM compile a private copy of some functions or of a loop's continuation.
    pub fn compile_piece(
        &self,
        split: &Split,
        piece: &IrModule,
        options: &CompileOptions,
        piece_options: PieceOptions,
    ) -> Result<Vec<u8>> {
        llvm::in_background(|| {
            piece.interruptibly(piece_options.is_cancelled, || {
                if piece_options.runs_passes {
                    self.optimize(piece, options.level(), options)?;
                }
                split.seal(piece, Some(piece_options.may_call_directly));
                self.emit(piece, options.level(), options)
            })
        })
    }

    /// New bodies that the host gives for the functions of a swappable module. The source is left unchanged.
    pub fn compile_replacement(&self, split: &Split, source: Source, options: &CompileOptions) -> Result<Vec<u8>> {
        let module = match source {
            Source::Bytes(_) => self.read(source, options)?,
            Source::Module(hosts) => {
                // Only valid IR can be copied.
                hosts.verify()?;
                hosts.private_copy()?
            }
        };
        if let Some(is_allowed) = options.fuses {
            module.set_fusion(is_allowed);
        }
        split.adapt(&module)?;
        split.seal(&module, None);
        self.generate(Job {
            work: Work::Module { module, is_shared: false, refusal: None },
            options: options.clone(),
            key: None,
        })
    }
}
