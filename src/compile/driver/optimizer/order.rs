//! What a worker is given and gives back, and how that crosses to a helper. Both ends are of one version of Jitney.

use std::sync::Arc;

use crate::compile::request::PieceRequest;
use crate::compile::{CompileOptions, DebugInfo, Driver, DriverOptions, Helper, OptimizationLevel, VectorLibrary};
use crate::error::{Error, Result};
use crate::executor::wire::{Bytes, Decode, Encode};
use crate::limits::{Limit, Limits};
use crate::os::Headroom;
use crate::timing::{Phase, Timers};

/// All that it takes to make one piece.
pub struct Order {
    /// See [`super::Optimizer::identify`]. Orders for one have the same original and options.
    pub module: (u64, u64),
    /// Text or bitcode. A helper is sent it only if it asks, and until then has none.
    pub original: Arc<[u8]>,
    /// Those that show LLVM's IR or assembly to the host have no effect.
    pub options: CompileOptions,
    #[allow(missing_docs)]
    pub request: PieceRequest,
}

/// What came of an order.
pub struct Piece {
    pub object: Result<Vec<u8>>,
    pub warnings: Vec<Vec<u8>>,
    /// For each phase.
    pub nanoseconds: [u64; Phase::ALL.len()],
}

/// What matters here of the session's driver.
#[derive(Clone, Copy, PartialEq)]
pub struct Settings {
    limits: Limits,
    debug_info: DebugInfo,
}

impl Settings {
    pub fn of(driver: &Driver) -> Settings {
        Settings { limits: driver.limits, debug_info: driver.debug_info }
    }

    pub fn driver(self, headroom: Headroom, timers: Arc<Timers>) -> Driver {
        let Settings { limits, debug_info } = self;
        let (cache, helper, may_use_thread) = (None, None, false);
        Driver::new(DriverOptions { cache, helper, limits, headroom, may_use_thread, debug_info, timers })
    }
}

impl Encode for Settings {
    fn encode(&self, output: &mut Vec<u8>) {
        Limit::ALL.iter().for_each(|&limit| self.limits.get(limit).encode(output));
        (self.debug_info as u8).encode(output);
    }
}

impl Decode<'_> for Settings {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut limits = Limits::default();
        for limit in Limit::ALL {
            limits.set(limit, u64::decode(input)?);
        }
        let debug_info =
            *[DebugInfo::Ignored, DebugInfo::Lines, DebugInfo::Full].get(usize::from(u8::decode(input)?))?;
        Some(Settings { limits, debug_info })
    }
}

impl Encode for CompileOptions {
    fn encode(&self, output: &mut Vec<u8>) {
        let CompileOptions {
            // These have had their effect on the original, or are only about version 1.
            compiler: _,
            allows_fallback: _,
            is_lazy: _,
            transform: _,
            inline_libraries: _,
            entries: _,
            packs_all: _,
            debug_info: _,
            passes: _,
            // Code with stubs has the defaults.
            relocation: _,
            code_model: _,
            // These are called in the host.
            on_optimized: _,
            on_assembly: _,
            on_object: _,
            on_warning: _,
            level,
            codegen_level,
            verifies,
            is_swappable,
            is_interposable,
            names_functions,
            cpu,
            features,
            machine_cpu,
            fuses,
            vector_library,
        } = self;
        (level.map(|it| it as u32), codegen_level.map(|it| it as u32)).encode(output);
        (verifies, is_swappable, is_interposable, names_functions).encode(output);
        (cpu, features, fuses, vector_library.map(|it| it as u8)).encode(output);
        machine_cpu.as_ref().map(|[name, features]| (name, features)).encode(output);
    }
}

impl Decode<'_> for CompileOptions {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut level = || Option::<u32>::decode(input)?.map(OptimizationLevel::try_from).transpose().ok();
        let (level, codegen_level) = (level()?, level()?);
        let (verifies, is_swappable, is_interposable, names_functions) = Decode::decode(input)?;
        let (cpu, features, fuses, library): (_, _, _, Option<u8>) = Decode::decode(input)?;
        Some(CompileOptions {
            level,
            codegen_level,
            verifies,
            is_swappable,
            is_interposable,
            names_functions,
            cpu,
            features,
            machine_cpu: Option::<(_, _)>::decode(input)?.map(Into::into),
            fuses,
            vector_library: library.and_then(|it| VectorLibrary::ALL.get(usize::from(it)).copied()),
            ..CompileOptions::default()
        })
    }
}

/// Without its original.
impl Encode for Order {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.module, &self.options, &self.request).encode(output);
    }
}

impl Decode<'_> for Order {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (module, options, request) = Decode::decode(input)?;
        Some(Order { module, original: Arc::default(), options, request })
    }
}

impl Encode for Piece {
    fn encode(&self, output: &mut Vec<u8>) {
        match &self.object {
            Ok(object) => (0, Bytes(object)).encode(output),
            Err(failure) => {
                (Helper::status_for(failure.code()).unwrap_or(1), Bytes(failure.to_string().as_bytes())).encode(output)
            }
        }
        (&self.warnings, &self.nanoseconds[..]).encode(output);
    }
}

impl Decode<'_> for Piece {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (status, Bytes(bytes), warnings, nanoseconds): (i32, _, _, Vec<u64>) = Decode::decode(input)?;
        let object = match status {
            0 => Ok(bytes.to_vec()),
            _ => Err(Error::new(Helper::code_for(status), String::from_utf8_lossy(bytes))),
        };
        Some(Piece { object, warnings, nanoseconds: nanoseconds.try_into().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{Code, error};
    use crate::executor::wire::{decode, encode};

    #[test]
    fn options_cross_whole() {
        let options = CompileOptions {
            level: Some(OptimizationLevel::O3),
            codegen_level: Some(OptimizationLevel::O1),
            names_functions: true,
            features: Some(c"+avx2".into()),
            machine_cpu: Some([c"x86-64".into(), c"+sse4.2".into()]),
            fuses: Some(false),
            vector_library: Some(VectorLibrary::Svml),
            ..CompileOptions::default()
        };
        let received: CompileOptions = decode(&encode(&options)).unwrap();
        assert!(received.level() == OptimizationLevel::O3 && received.vector_library == Some(VectorLibrary::Svml));
        assert_eq!(encode(&received), encode(&options));
    }

    #[test]
    fn a_failure_keeps_its_code() {
        let piece = Piece { object: Err(error!(Unsupported, "why")), warnings: vec![b"w".into()], nanoseconds: [7; _] };
        let Piece { object, warnings, nanoseconds } = decode(&encode(&piece)).unwrap();
        let failure = object.unwrap_err();
        assert_eq!((failure.code(), failure.cause()), (Code::Unsupported, "why"));
        assert_eq!((warnings, nanoseconds), (piece.warnings, piece.nanoseconds));
    }
}
