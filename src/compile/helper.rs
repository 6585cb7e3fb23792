//! Compiles IR in another process, which runs `jitney compile`. Whatever LLVM does there, the host gets an error.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use clap::ValueEnum;

use super::{Backend, Controls, Recipe, Settings};
use crate::error::{Quoted, Result, error};
use crate::limits::{Limit, Limits};
use crate::os::{Budget, Ending, run_filter};

/// The program, and what each run of it may take.
#[derive(Clone)]
pub struct Helper {
    /// Found as a shell would.
    pub program: CString,
    /// For one module.
    pub budget: Budget,
}

impl Helper {
    /// Its arguments for a module, which say all that the object depends on.
    pub fn arguments(settings: Settings, recipe: &Recipe, limits: &Limits) -> Result<Vec<CString>> {
        let Recipe { transform, entries, packs_all, cpu, features, passes, controls } = recipe;
        let Controls { codegen_level, relocation, code_model, fuses, vector_library, .. } = controls;
        if transform.is_some() || controls.on_optimized.is_some() || controls.on_assembly.is_some() {
            return Err(error!(InvalidArgument, "a hook cannot see the IR or the assembly of a compile helper"));
        } else if settings.is_swappable {
            return Err(error!(InvalidArgument, "a compile helper cannot make a module swappable"));
        }
        let backend = if settings.backend == Backend::Tiered { Backend::Llvm } else { settings.backend };
        let limit = |limit| Some(format!("--limit={}={}", name_of(limit), limits.get(limit)));
        let own = [
            Some(format!("--compiler={}", name_of(backend))),
            Some(format!("-{:?}", settings.level)),
            (!settings.allows_fallback).then(|| "--no-fallback".to_owned()),
            packs_all.then(|| "--all-entries".to_owned()),
            codegen_level.map(|level| format!("--codegen-level={}", level as u8)),
            relocation.map(|model| format!("--relocation-model={}", name_of(model))),
            code_model.map(|model| format!("--code-model={}", name_of(model))),
            fuses.map(|fuses| format!("--fma={fuses}")),
            vector_library.map(|library| format!("--vector-library={}", name_of(library))),
            limit(Limit::ModuleBytes),
            limit(Limit::Nesting),
        ];
        let hosts = [("--cpu=", cpu), ("--features=", features), ("--passes=", passes)];
        let hosts = hosts.into_iter().filter_map(|(option, text)| Some((option, text.as_ref()?)));
        let hosts = hosts.chain(entries.iter().map(|entry| ("--entry=", entry)));
        let all = (["compile", "-", "-o", "-"].map(Vec::from).into_iter())
            .chain(own.into_iter().flatten().map(String::into_bytes))
            .chain(hosts.map(|(option, text)| [option.as_bytes(), text.as_bytes()].concat()));
        Ok(all.map(|argument| CString::new(argument).unwrap_or_default()).collect())
    }

    /// Gives the object.
    pub fn compile(&self, ir: &[u8], arguments: &[CString], controls: &Controls, limits: &Limits) -> Result<Vec<u8>> {
        let arguments =
            Vec::from_iter(arguments.iter().map(CString::as_c_str).map(CStr::to_bytes).map(OsStr::from_bytes));
        let (program, most) = (self.program.to_bytes(), limits.get(Limit::ModuleBytes));
        let run = run_filter(OsStr::from_bytes(program), &arguments, ir, self.budget, most)
            .map_err(|cause| error!(Io, "cannot run the compile helper {}: {cause}", Quoted(program)))?;
        limits.check(Limit::ModuleBytes, run.output.len() as u64)?;
        let said = String::from_utf8_lossy(&run.complaints);
        let said = said.trim_end().trim_start_matches("jitney: ").trim_end_matches(", in module '<stdin>'");
        match run.ending {
            Ending::Late => Err(error!(TimedOut, "the compile helper took longer than {:?}", self.budget.time)),
            Ending::Failed(status) if status.code().is_some() => {
                Err(error!(CompileFailed, "{said}, in the compile helper"))
            }
            Ending::Failed(status) => Err(error!(
                CompileFailed,
                "{}",
                format!("the compile helper was killed by {status}\n{said}").trim_end()
            )),
            Ending::Fine if run.output.is_empty() => {
                Err(error!(CompileFailed, "the compile helper gave nothing: {said}"))
            }
            Ending::Fine => {
                for warning in
                    said.lines().map(|line| line.trim_start_matches("jitney: ").trim_start_matches("warning: "))
                {
                    controls.on_warning.iter().for_each(|handler| handler(warning.as_bytes()));
                }
                controls.on_object.iter().for_each(|hook| hook(&run.output));
                Ok(run.output)
            }
        }
    }
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
