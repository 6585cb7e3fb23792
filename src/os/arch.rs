//! The instruction sets that Jitney knows.

use std::ffi::CStr;
use std::fmt;

use object::elf::{self, Machine};

/// One of them, on 64-bit little-endian Linux.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Arch {
    X86_64,
    AArch64,
}

impl Arch {
    /// The one that Jitney was built for.
    pub const HOST: Arch = if cfg!(target_arch = "aarch64") { Arch::AArch64 } else { Arch::X86_64 };

    /// What LLVM calls it.
    pub const fn triple(self) -> &'static CStr {
        match self {
            Arch::X86_64 => c"x86_64-pc-linux-gnu",
            Arch::AArch64 => c"aarch64-unknown-linux-gnu",
        }
    }

    /// How LLVM lays out its data, as the newest version spells that.
    pub const fn data_layout(self) -> &'static CStr {
        match self {
            Arch::X86_64 => c"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128",
            Arch::AArch64 => {
                c"e-m:e-p270:32:32-p271:32:32-p272:64:64-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128-Fn32"
            }
        }
    }

    /// What ELF calls it.
    pub const fn elf_machine(self) -> Machine {
        match self {
            Arch::X86_64 => elf::EM_X86_64,
            Arch::AArch64 => elf::EM_AARCH64,
        }
    }

    /// The reverse of [`Arch::elf_machine`].
    pub fn of_elf_machine(machine: Machine) -> Option<Arch> {
        [Arch::X86_64, Arch::AArch64].into_iter().find(|arch| arch.elf_machine() == machine)
    }

    /// That of a triple which has either Linux with ordinary pointers or no system in particular.
    pub fn of_triple(triple: &str) -> Option<Arch> {
        let mut parts = triple.split('-');
        let arch = match parts.next()? {
            "x86_64" => Arch::X86_64,
            "aarch64" | "arm64" => Arch::AArch64,
            _ => return None,
        };
        let is_linux = triple.contains("-linux") && !triple.ends_with("32");
        (is_linux || parts.all(|part| ["unknown", "pc", "none", "elf", ""].contains(&part))).then_some(arch)
    }
}

/// Its triple.
impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.triple().to_string_lossy())
    }
}
