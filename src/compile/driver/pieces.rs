//! Compiles the pieces of a split module. `tier/` decides which, and when.
//!
//! A piece is *sealed* just before its code is generated: its calls are sent through stubs, unless they may go
//! straight to a body. That comes after the passes, which therefore see ordinary calls and can inline them.

use hashbrown::HashMap;

use super::{Driver, Job, Source, Work};
use crate::compile::baseline::{Refusal, Stubs};
use crate::compile::counters::{Count, FirstVersion, MulAdd, Probed};
use crate::compile::request::{PieceRequest, RequestedFunction};
use crate::compile::split::{ABSORBED_PREFIX, LOOP_SUFFIX, Role, Selection, SplitOptions};
use crate::compile::{CompileOptions, CompilerKind, IrModule, Split, llvm};
use crate::error::{Result, error};
use crate::link::Editor;
use crate::os::background;

/// The functions of a request, by name.
struct Requested<'a>(HashMap<&'a [u8], &'a RequestedFunction>);

impl<'a> Requested<'a> {
    fn new(request: &'a PieceRequest) -> Requested<'a> {
        Requested(request.functions.iter().map(|function| (&*function.name, function)).collect())
    }

    fn entry(&self, split: &Split, index: u32) -> Option<&RequestedFunction> {
        self.0.get(split.entries.name(index)).copied()
    }

    /// By the name of a function in a piece, which may be a continuation or a local copy.
    fn muladd(&self, name: &[u8]) -> MulAdd {
        let name = name.strip_prefix(ABSORBED_PREFIX).unwrap_or(name);
        let names = [&b""[..], LOOP_SUFFIX, b".inlined"].into_iter().filter_map(|suffix| name.strip_suffix(suffix));
        names.filter_map(|name| self.0.get(name)).next().map_or(MulAdd::Either, |function| function.muladd)
    }
}

/// By the split's indices, which are those of the callees too.
fn profiles(split: &Split, request: &PieceRequest) -> Vec<Vec<Count>> {
    let by_name = split.indices();
    let indices = Vec::from_iter(request.functions.iter().map(|it| by_name.get(&*it.name).copied()));
    let translate = |&count: &Count| match count.what {
        Probed::Callee => Some(Count { callee: (*indices.get(count.callee as usize)?)?, ..count }),
        _ => Some(count),
    };
    let mut profiles = vec![Vec::new(); split.entries.len() as usize];
    for (function, index) in request.functions.iter().zip(&indices) {
        if let &Some(index) = index {
            profiles[index as usize] = function.counts.iter().filter_map(translate).collect();
        }
    }
    profiles
}

impl Driver {
    /// The variables of a split module that is not tiered, and unless it is lazy the first version of every body.
    ///
    /// That version is compiled from the module itself and all at once. A copy would take longer than the compilation,
    /// and compiling it lazily would move link errors, allocation and locks into the running program.
    pub fn first_version(&self, split: &Split, options: &CompileOptions) -> Job {
        let module = if options.is_lazy() { split.without_bodies() } else { split.whole() };
        Job { work: Work::Module { module, is_shared: true, refusal: None }, options: options.clone(), key: None }
    }

    /// The first version of one function of a lazy module.
    pub fn compile_function(&self, split: &Split, function: u32, options: &CompileOptions) -> Result<FirstVersion> {
        // By now `exit` may have destroyed statics that LLVM's code generator needs.
        if options.compiler() == CompilerKind::Llvm && !background::is_exiting() {
            return self.compile_optimized(split, function, options).map(FirstVersion::plain);
        }
        let module = split.copy(Selection::FirstVersion(function))?;
        split.seal(&module, None);
        if options.compiler() != CompilerKind::Tiered {
            return self.compile_quickly(module, None, options).map(FirstVersion::plain);
        }
        match self.count_valid(&module, Stubs::Named(&|name| name == split.entries.name(function)), options)? {
            Ok(first) => Ok(self.accept_first(first, options)),
            Err(refusal) => self.compile_refused(split, function, refusal, options).map(FirstVersion::plain),
        }
    }

    /// LLVM's code for one that the baseline compiler has refused. It will get no other, so if tiered it is optimized.
    pub(super) fn compile_refused(
        &self,
        split: &Split,
        function: u32,
        refusal: Box<Refusal>,
        options: &CompileOptions,
    ) -> Result<Vec<u8>> {
        if options.compiler() == CompilerKind::Tiered && !background::is_exiting() {
            self.require_fallback(&refusal, options)?;
            self.baseline_counts.add_fallback(&refusal.construct);
            return self.compile_optimized(split, function, options);
        }
        let module = split.copy(Selection::FirstVersion(function))?;
        split.seal(&module, None);
        self.compile_quickly(module, Some(refusal), options)
    }

    fn compile_quickly(
        &self,
        module: IrModule,
        refusal: Option<Box<Refusal>>,
        options: &CompileOptions,
    ) -> Result<Vec<u8>> {
        let options = CompileOptions { compiler: Some(CompilerKind::Baseline), ..options.clone() };
        self.generate(Job { work: Work::Module { module, is_shared: false, refusal }, options, key: None })
    }

    fn compile_optimized(&self, split: &Split, function: u32, options: &CompileOptions) -> Result<Vec<u8>> {
        let piece = split.copy(Selection::Functions(&[function], &|_| (Role::Opaque, &[])))?.private_copy()?;
        if options.compiler() == CompilerKind::Tiered {
            piece.fix_rounding(options.vector_library.is_none(), &|_| MulAdd::Either);
        }
        self.optimize(&piece, options.level(), options)?;
        split.seal(&piece, Some(&|_| false));
        self.emit(&piece, options.level(), options)
    }

    /// Has LLVM read a tiered module's original bytes, to make later versions from. That is slow, so keep the result.
    pub fn split_original(&self, original: &[u8], options: &CompileOptions, is_for_hook: bool) -> Result<Split> {
        llvm::in_background(|| {
            // No instruction may change, since a continuation finds its values by their numbers.
            let module = self.read(Source::Bytes(original), options)?;
            module.allow_preemption();
            if options.is_interposable {
                module.make_interposable();
            }
            if options.chooses_cpu() {
                module.choose_cpu(options.cpu.as_deref(), options.features.as_deref())?;
            }
            if options.names_functions {
                module.name_functions();
            }
            let (is_swappable, keeps_debug_info) = (options.is_swappable, self.keeps_debug_info());
            // A debugger can write any variable. So can a hook's code, and a host of MCJIT, whose IR gets no passes.
            let finds_constants = !is_swappable && !keeps_debug_info && !is_for_hook && options.runs_passes();
            let for_optimizer = SplitOptions { is_swappable, keeps_debug_info, finds_constants, ..Default::default() };
            Split::new(module, &for_optimizer)
        })
    }

    /// The object that a request describes. `is_cancelled` is asked between LLVM's passes.
    ///
    /// The error is `Unsupported` if the loop can have no continuation, and its cause then says why.
    pub fn compile_request(
        &self,
        split: &Split,
        request: &PieceRequest,
        options: &CompileOptions,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<u8>> {
        let piece = self.copy_requested(split, request, options)?;
        self.compile_piece(split, &piece, Some(request), options, is_cancelled)
    }

    /// The IR of that object, in a context of its own, so that it can be compiled beside other work.
    pub fn copy_requested(&self, split: &Split, request: &PieceRequest, options: &CompileOptions) -> Result<IrModule> {
        let requested = Requested::new(request);
        let other = if request.inlines_others { Role::Inlinable } else { Role::Opaque };
        let role = |index| requested.entry(split, index).map_or(other, |it| it.role);
        let profiles = profiles(split, request);
        let describe = |index| (role(index), &profiles[index as usize][..]);
        let functions = (0..split.entries.len()).filter(|&index| split.entries[index].function == index);
        let mut copyable = functions.filter(|&index| split.entries[index].is_copyable);
        let piece = if let Some(continuation) = &request.continuation {
            let name = request.functions.get(continuation.function as usize).map(|function| &*function.name);
            let function = copyable.find(|&index| Some(split.entries.name(index)) == name);
            let function = function.ok_or_else(|| error!(Unsupported, "something is tied to its one copy"))?;
            split.copy(Selection::Continuation(function, continuation, &describe))?
        } else {
            let wanted = copyable.filter(|&index| matches!(role(index), Role::Hot | Role::Root));
            split.copy(Selection::Functions(&Vec::from_iter(wanted), &describe))?
        };
        let piece = piece.private_copy()?;
        if let Some(is_allowed) = options.fuses {
            piece.set_fusion(is_allowed);
        }
        piece.fix_rounding(options.vector_library.is_none(), &|name| requested.muladd(name));
        Ok(piece)
    }

    /// Has LLVM compile such IR. With no request a hook has optimized it already, and it calls nothing else directly.
    pub fn compile_piece(
        &self,
        split: &Split,
        piece: &IrModule,
        request: Option<&PieceRequest>,
        options: &CompileOptions,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Vec<u8>> {
        let requested = request.map(Requested::new);
        let is_in_reach =
            |index| requested.as_ref().and_then(|it| it.entry(split, index)).is_some_and(|it| it.is_in_reach);
        let object = llvm::in_background(|| {
            piece.interruptibly(is_cancelled, || {
                if request.is_some() {
                    self.optimize(piece, options.level(), options)?;
                }
                // A continuation begins with all its values in memory.
                if !options.runs_passes() && request.is_some_and(|it| it.continuation.is_some()) {
                    self.llvm.run_passes(piece, options.level(), "function(mem2reg)", options)?;
                }
                split.seal(piece, Some(&is_in_reach));
                self.emit(piece, options.level(), options)
            })
        })?;
        // Debuggers and profilers are to show each copy under its function's name.
        let mut editor = Editor::new(object)?;
        editor.strip_local_prefix(ABSORBED_PREFIX)?;
        Ok(editor.finish())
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
