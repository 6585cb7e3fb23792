//! Objects for a CPU other than this machine's. Only the baseline compiler makes them, since LLVM is set up for this one.

use super::Driver;
use super::reading::read_options;
use crate::compile::baseline::{Part, Target};
use crate::compile::{CompileOptions, CompilerKind, DebugInfo};
use crate::error::{Result, error};
use crate::limits::Limit;
use crate::link::with_cpu_note;
use crate::os::Arch;

impl Driver {
    /// Like [`Driver::compile`], for text or bitcode that is to run on another CPU.
    pub fn cross_compile(&self, arch: Arch, bytes: &[u8], mut options: CompileOptions) -> Result<Vec<u8>> {
        let changes_ir = options.passes.is_some() || options.packs_all || !options.entries.is_empty();
        if options.compiler() == CompilerKind::Llvm || changes_ir || options.shows_llvms_work() {
            return Err(error!(
                Unsupported,
                "these options need LLVM, which compiles for {} and not {arch}",
                Arch::HOST
            ));
        }
        let target = Target::chosen(arch, options.cpu.as_deref(), options.features.as_deref());
        let target = target.ok_or_else(|| {
            error!(InvalidArgument, "the baseline compiler does not know that CPU or one of those features for {arch}")
        })?;
        (options.names_functions, options.debug_info) = (true, DebugInfo::Lines);

        let mut reader = self.open_for(arch, bytes.into(), read_options(self.limits, options.verifies()))?;
        let features = target.needed_features(&reader.module);
        let compiled = self.compile_part(&mut reader, Part::Whole, options.fusing(target), &options)?;
        let object = compiled.map_err(|refusal| error!(Unsupported, "{refusal}"))?;
        let object = with_cpu_note(self.accept(object, &options), &features)?;
        self.limits.check(Limit::ModuleBytes, object.len() as u64)?;
        Ok(object)
    }
}
