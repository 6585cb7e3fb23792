//! Gives claimed units their memory, relocates them, runs their constructors and publishes them.

mod constructors;
mod group;
mod load;
mod mapper;
mod placement;
mod usage;

use std::ffi::CString;
use std::sync::OnceLock;

pub use self::constructors::ConstructorOrder;
pub use self::group::{Group, Member, PerImport, PerMember, Target};
pub use self::load::load;
pub use self::mapper::Mapper;
pub use self::usage::MemoryUse;
use super::{ModuleId, Session, SessionOptions};
use crate::error::{Result, error};
use crate::executor::{Executor, HostMemory};
use crate::link::Routines;
use crate::memory::{Block, Pages, PerSegment, Segment, Shape, Window};

/// Allocates a module's memory in place of the executor, or declines to.
pub type Allocator = dyn Fn(ModuleId, &PerSegment<Shape>) -> Option<Result<Box<dyn HostMemory>>> + Send + Sync;

/// The host's say in loading.
pub struct Loader {
    allocator: OnceLock<Box<Allocator>>,
    arguments: Vec<CString>,
    runs_constructors: bool,
    runs_resolvers: bool,
    refuses_constructors: bool,
    pub supplies_runtime: bool,
}

impl Loader {
    pub fn new(options: &SessionOptions) -> Loader {
        let allocator: OnceLock<Box<Allocator>> = match options.mapper.clone() {
            Some(mapper) => OnceLock::from(mapper::allocator(mapper)),
            None => OnceLock::new(),
        };
        Loader {
            allocator,
            arguments: options.arguments.clone(),
            runs_constructors: options.policies.runs_constructors,
            runs_resolvers: options.policies.runs_resolvers,
            refuses_constructors: options.refuses_constructors,
            supplies_runtime: options.policies.supplies_runtime,
        }
    }

    /// What constructors are called with.
    pub fn arguments(&self) -> &[CString] {
        &self.arguments
    }

    fn allocate(
        &self,
        executor: &dyn Executor,
        module: ModuleId,
        shapes: &PerSegment<Shape>,
        window: Window,
        pages: Pages,
    ) -> Result<Block> {
        if let Some(allocator) = self.allocator.get()
            && let Some(memory) = allocator(module, shapes)
        {
            return executor.adopt(memory?);
        }
        match executor.allocate(shapes, window, pages) {
            // The linker may still reach its targets from elsewhere, and if not, it names the symbol.
            Err(_) if window != Window::ANYWHERE => executor.allocate(shapes, Window::ANYWHERE, pages),
            placed => placed,
        }
    }

    /// Fails if the session refuses code that runs unasked. `what` is the thing that has some.
    pub fn admit_constructors(&self, what: &str) -> Result<()> {
        if self.refuses_constructors {
            return Err(error!(
                Unsupported,
                "{what} would run unasked, which needs SessionOptions::allow_constructors"
            ));
        }
        Ok(())
    }

    /// Leaves out what is not to run. An IFUNC resolver is a constructor with no priority.
    fn select_routines(&self, routines: &mut Routines) -> Result<()> {
        if !self.runs_constructors {
            routines.constructors.retain(|it| it.priority.is_none() && self.runs_resolvers);
            routines.finalizers.clear();
        }
        if routines.constructors.is_empty() && routines.finalizers.is_empty() {
            return Ok(());
        }
        self.admit_constructors("a constructor, a destructor or an IFUNC resolver")
    }
}

impl Session {
    /// Has the host asked first for each module's memory. Only the first call counts.
    pub fn set_allocator(&self, allocator: Box<Allocator>) {
        self.loader.allocator.get_or_init(|| allocator);
    }

    /// The bytes of code and data that a module has in the executor; zero until it is linked.
    pub fn module_size(&self, module: ModuleId) -> Result<u64> {
        let state = self.read();
        let modules = &state.symbols.modules;
        let units = &state.units;
        let size_of = |block: &Block| Segment::ALL.map(|segment| block.size(segment)).iter().sum();
        let mut size = 0;
        for part in modules.with_parts(&[module])? {
            for &id in &modules[part].units {
                let needs = units[id].dependencies.needs().iter().filter_map(|&needed| units.get(needed));
                let extensions = needs.filter(|needed| needed.extended_base() == Some(id));
                for unit in extensions.chain([&units[id]]) {
                    size += unit.block.as_ref().map_or(0, size_of);
                }
            }
        }
        Ok(size)
    }
}
