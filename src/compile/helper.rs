//! Compiles IR in another process, which runs `jitney compile`. Whatever LLVM does there, the host gets an error.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use super::{CompileOptions, Observer};
use crate::error::{Code, Error, Quoted, Result, error};
use crate::limits::{Limit, Limits};
use crate::os::{Budget, Ending, Filtered, run_filter};

/// The program, and what each run of it may take.
#[derive(Clone)]
pub struct Helper {
    /// Found as a shell would.
    pub program: CString,
    /// For one module.
    pub budget: Budget,
}

/// The codes that a helper passes on, by exiting with `FIRST_STATUS` and up.
const RELAYED: [Code; 7] = [
    Code::InvalidArgument,
    Code::InvalidObject,
    Code::InvalidIr,
    Code::WrongTarget,
    Code::Unsupported,
    Code::NoLlvm,
    Code::OverLimit,
];
const FIRST_STATUS: i32 = 100;

impl Helper {
    /// What it exits with after such a failure, if not its usual status.
    pub fn status_for(code: Code) -> Option<i32> {
        RELAYED.iter().zip(FIRST_STATUS..).find_map(|(&relayed, status)| (relayed == code).then_some(status))
    }

    /// The failure that a status stands for.
    pub(super) fn code_for(status: i32) -> Code {
        RELAYED.into_iter().find(|&code| Helper::status_for(code) == Some(status)).unwrap_or(Code::CompileFailed)
    }

    fn arguments(options: &CompileOptions, limits: &Limits) -> Result<Vec<Vec<u8>>> {
        let CompileOptions {
            // These are passed with their defaults filled in.
            compiler: _,
            level: _,
            allows_fallback: _,
            // The helper always verifies, compiles whole, names functions and keeps source lines. No library can be read
            // to be inlined.
            verifies: _,
            is_lazy: _,
            names_functions: _,
            debug_info: _,
            inline_libraries: _,
            // Only LLVM's own APIs have one, and they have no helper.
            machine_cpu: _,
            // These are called in this process.
            on_object: _,
            on_warning: _,
            is_swappable,
            is_interposable,
            transform,
            on_optimized,
            on_assembly,
            entries,
            packs_all,
            cpu,
            features,
            passes,
            codegen_level,
            relocation,
            code_model,
            fuses,
            vector_library,
        } = options;
        if transform.is_some() || on_optimized.is_some() || on_assembly.is_some() {
            return Err(error!(InvalidArgument, "a hook cannot see the IR or the assembly of a compile helper"));
        }
        if *is_swappable || *is_interposable {
            return Err(error!(InvalidArgument, "a compile helper cannot make a module swappable or redefinable"));
        }
        let limit = |limit| Some(format!("--limit={}={}", name_of(limit), limits.get(limit)));
        let flags = [
            Some(format!("--compiler={}", name_of(options.compiler().without_tiers()))),
            Some(format!("-{:?}", options.level())),
            (!options.allows_fallback()).then(|| "--no-fallback".to_owned()),
            packs_all.then(|| "--all-entries".to_owned()),
            codegen_level.map(|level| format!("--codegen-level={}", level as u8)),
            relocation.map(|model| format!("--relocation-model={}", name_of(model))),
            code_model.map(|model| format!("--code-model={}", name_of(model))),
            fuses.map(|fuses| format!("--fma={fuses}")),
            vector_library.map(|library| format!("--vector-library={}", name_of(library))),
            limit(Limit::ModuleBytes),
            limit(Limit::Nesting),
        ];
        let mut arguments = ["compile", "--as-helper", "-", "-o", "-"].map(Vec::from).to_vec();
        arguments.extend(flags.into_iter().flatten().map(String::into_bytes));
        for (flag, text) in [("--cpu=", cpu), ("--features=", features), ("--passes=", passes)] {
            if let Some(text) = text {
                arguments.push([flag.as_bytes(), text.as_bytes()].concat());
            }
        }
        for entry in entries {
            arguments.push([b"--entry=", entry.as_bytes()].concat());
        }
        Ok(arguments)
    }

    /// Gives the object.
    pub(super) fn compile(&self, ir: &[u8], options: &CompileOptions, limits: &Limits) -> Result<Vec<u8>> {
        let mut command = Command::new(OsStr::from_bytes(self.program.to_bytes()));
        command.args(Helper::arguments(options, limits)?.into_iter().map(OsString::from_vec));
        let object = run(command, ir, self.budget, options.on_warning.as_deref(), limits)?;
        options.on_object.iter().for_each(|hook| hook(&object));
        Ok(object)
    }
}

/// Gives the program's output.
pub(super) fn run(
    command: Command,
    ir: &[u8],
    budget: Budget,
    on_warning: Option<&Observer>,
    limits: &Limits,
) -> Result<Vec<u8>> {
    let program = command.get_program().as_bytes().to_vec();
    let most = limits.get(Limit::ModuleBytes);
    let Filtered { ending, output, complaints } = run_filter(command, ir, budget, most)
        .map_err(|cause| error!(Io, "cannot run the compile helper {}: {cause}", Quoted(&program)))?;
    let complaints = format!("\n{}", String::from_utf8_lossy(&complaints));
    let messages = complaints.trim_end().split("\njitney: ");
    if let Some(handler) = on_warning {
        for warning in messages.clone().filter_map(|message| message.strip_prefix("warning: ")) {
            handler(warning.as_bytes());
        }
    }
    let said = messages.last().unwrap_or_default().trim().trim_end_matches(", in module '<stdin>'");
    match ending {
        _ if output.len() as u64 > most => Err(error!(OverLimit, "the object's size is over the limit of {most}")),
        Ending::Late => Err(error!(TimedOut, "the compile helper took longer than {:?}", budget.time)),
        Ending::Failed(status) => {
            if let Some(status) = status.code() {
                return Err(Error::new(Helper::code_for(status), said).within("the compile helper"));
            }
            let failure = error!(CompileFailed, "the compile helper was killed by {status}");
            Err(said.lines().fold(failure, Error::followed_by))
        }
        Ending::Fine if output.is_empty() => Err(error!(CompileFailed, "the compile helper gave nothing: {said}")),
        Ending::Fine => Ok(output),
    }
}

/// A variant as the command line spells it, such as `module-bytes`.
fn name_of(variant: impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
