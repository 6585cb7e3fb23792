//! Any order of calls that the header allows, on modules that refer to each other by a few names.

#![no_main]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use jitney::link::builder::{ObjectBuilder, Place};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use object::elf;

type Handle = *mut c_void;
type Compile = extern "C" fn(&Vec<u8>, u64, &mut Handle) -> Handle;
type Generate = extern "C" fn(&Vec<u8>, Handle, *const c_char) -> Handle;

#[allow(improper_ctypes, reason = "user data is only passed back")]
unsafe extern "C" {
    fn jitney_session_new(options: Handle, out: &mut Handle) -> Handle;
    fn jitney_session_free(session: Handle);
    fn jitney_session_main_library(session: Handle) -> Handle;
    fn jitney_session_create_library(session: Handle, name: *const c_char, out: &mut Handle) -> Handle;
    fn jitney_session_set_dispatcher(
        session: Handle,
        queue: extern "C" fn(Handle, Handle),
        data: Handle,
        free: Handle,
    ) -> Handle;
    fn jitney_session_link_modules(session: Handle, modules: *const Handle, count: usize) -> Handle;
    fn jitney_session_remove_modules(session: Handle, modules: *const Handle, count: usize) -> Handle;
    fn jitney_session_statistic(session: Handle, which: u32, value: &mut u64) -> Handle;
    fn jitney_module_options_new(out: &mut Handle) -> Handle;
    fn jitney_module_options_set_private(options: Handle, is_private: bool) -> Handle;
    fn jitney_module_options_set_swappable(options: Handle, enabled: bool) -> Handle;
    fn jitney_module_options_set_lazy(options: Handle, enabled: bool) -> Handle;
    fn jitney_module_options_free(options: Handle);
    fn jitney_library_add(library: Handle, bytes: *const u8, size: usize, options: Handle, out: *mut Handle) -> Handle;
    fn jitney_library_add_source(
        library: Handle,
        names: *const *const c_char,
        flags: *const u32,
        count: usize,
        compile: Compile,
        object: &Vec<u8>,
        free: Handle,
        options: Handle,
        out: &mut Handle,
    ) -> Handle;
    fn jitney_library_add_generator(library: Handle, generate: Generate, object: &Vec<u8>, free: Handle) -> Handle;
    fn jitney_library_define(library: Handle, name: *const c_char, address: u64, out: &mut Handle) -> Handle;
    fn jitney_library_define_redirectable(
        library: Handle,
        name: *const c_char,
        address: u64,
        out: &mut Handle,
    ) -> Handle;
    fn jitney_library_set_link_order(library: Handle, libraries: *const Handle, count: usize) -> Handle;
    fn jitney_library_lookup_many(library: Handle, names: *const *const c_char, count: usize, out: *mut u64) -> Handle;
    fn jitney_library_lookup_async(
        library: Handle,
        names: *const *const c_char,
        count: usize,
        callback: extern "C" fn(Handle, Handle, *const u64, usize),
        data: Handle,
    ) -> Handle;
    fn jitney_library_remove(library: Handle) -> Handle;
    fn jitney_module_lookup(module: Handle, name: *const c_char, address: &mut u64) -> Handle;
    fn jitney_module_redirect(module: Handle, name: *const c_char, address: u64) -> Handle;
    fn jitney_module_size(module: Handle, size: &mut u64) -> Handle;
    fn jitney_buffer_new(bytes: *const u8, size: usize, out: &mut Handle) -> Handle;
    fn jitney_task_run(task: Handle);
    fn jitney_error_code(error: Handle) -> u32;
    fn jitney_error_message(error: Handle) -> *const c_char;
    fn jitney_error_free(error: Handle);
}

const NAMES: [&CStr; 5] = [c"a", c"b", c"c", c"d", c"e"];

/// What a module does with one name.
#[derive(Arbitrary, Debug, Clone, Copy, PartialEq)]
enum Use {
    None,
    Needs,
    NeedsWeakly,
    Defines,
    DefinesWeakly,
    DefinesHidden,
}

/// Each number picks a library, a module, a name or a task.
#[derive(Arbitrary, Debug)]
enum Call {
    Add { library: u8, uses: [Use; 5], is_private: bool, is_source: bool, is_swappable: bool, is_lazy: bool },
    AddGenerator(u8, [Use; 5]),
    Define { library: u8, name: u8, is_redirectable: bool },
    CreateLibrary(u8),
    SetLinkOrder(u8, [u8; 2]),
    Lookup { library: u8, names: [u8; 2], is_asynchronous: bool },
    LookupInModule(u8, u8),
    Link([u8; 2]),
    Redirect(u8, u8),
    Remove([u8; 2]),
    RemoveLibrary(u8),
    SetDispatcher,
    RunTask(u8),
}

fn object_of(uses: [Use; 5]) -> Vec<u8> {
    let mut object = ObjectBuilder::default();
    let code = object.section(b".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR).expect("a section");
    for (name, its_use) in NAMES.iter().zip(uses).filter(|(_, its_use)| *its_use != Use::None) {
        let (symbol, start) = (object.symbol(name.to_bytes()), object[code].append(&[0; 8], 8));
        object[code].relocate(start, elf::R_X86_64_64, symbol, 0);
        if matches!(its_use, Use::NeedsWeakly | Use::DefinesWeakly) {
            object[symbol].binding = elf::STB_WEAK;
        }
        if !matches!(its_use, Use::Needs | Use::NeedsWeakly) {
            (object[symbol].place, object[symbol].kind) = (Place::In(code, start), elf::STT_FUNC);
        }
        if its_use == Use::DefinesHidden {
            object[symbol].visibility = elf::STV_HIDDEN;
        }
    }
    object.finish()
}

/// Frees the error, which must not be a bug's.
fn succeeds(error: Handle) -> bool {
    const INTERNAL: u32 = 16;
    // SAFETY: it is null or ours.
    unsafe {
        assert_ne!(jitney_error_code(error), INTERNAL, "{:?}", CStr::from_ptr(jitney_error_message(error)));
        jitney_error_free(error);
    }
    error.is_null()
}

extern "C" fn compile(object: &Vec<u8>, _version: u64, out: &mut Handle) -> Handle {
    // SAFETY: the bytes are readable.
    unsafe { jitney_buffer_new(object.as_ptr(), object.len(), out) }
}

extern "C" fn generate(object: &Vec<u8>, library: Handle, _name: *const c_char) -> Handle {
    // SAFETY: the library is live, and the bytes are readable.
    unsafe { jitney_library_add(library, object.as_ptr(), object.len(), null_mut(), null_mut()) }
}

extern "C" fn keep_task(tasks: Handle, task: Handle) {
    // SAFETY: it is the list in `run`, which is not in use during a call.
    unsafe { (*tasks.cast::<Vec<Handle>>()).push(task) };
}

extern "C" fn hear(_data: Handle, error: Handle, _addresses: *const u64, _count: usize) {
    succeeds(error);
}

fn run(calls: Vec<Call>) {
    // SAFETY: a handle is forgotten when it is consumed, and the objects outlive the session.
    unsafe {
        let (mut session, mut options, tasks) = (null_mut(), null_mut(), Box::into_raw(Box::<Vec<Handle>>::default()));
        assert!(
            succeeds(jitney_session_new(null_mut(), &mut session)) && succeeds(jitney_module_options_new(&mut options))
        );
        let mut libraries = vec![jitney_session_main_library(session)];
        // Each with its library.
        let mut modules: Vec<(Handle, Handle)> = Vec::new();
        let (mut objects, mut has_generators) = (Vec::<Box<Vec<u8>>>::new(), false);
        for call in calls.into_iter().take(40) {
            let library_of = |number: u8| libraries[usize::from(number) % libraries.len()];
            let module_of =
                |number: u8| modules.get(usize::from(number) % modules.len().max(1)).map_or(null_mut(), |it| it.0);
            let (name_of, mut made) = (|number: u8| NAMES[usize::from(number) % NAMES.len()].as_ptr(), null_mut());
            match call {
                Call::Add { library, uses, is_private, is_source, is_swappable, is_lazy } => {
                    objects.push(Box::new(object_of(uses)));
                    let (library, object) = (library_of(library), &*objects[objects.len() - 1]);
                    jitney_module_options_set_private(options, is_private);
                    jitney_module_options_set_swappable(options, is_swappable);
                    jitney_module_options_set_lazy(options, is_lazy);
                    let declared = NAMES.iter().zip(uses).filter(|it| it.1 == Use::Defines).map(|it| it.0.as_ptr());
                    let names = Vec::from_iter(declared);
                    let added = succeeds(match is_source {
                        true => jitney_library_add_source(
                            library,
                            names.as_ptr(),
                            null(),
                            names.len(),
                            compile,
                            object,
                            null_mut(),
                            options,
                            &mut made,
                        ),
                        false => jitney_library_add(library, object.as_ptr(), object.len(), options, &mut made),
                    });
                    modules.extend(added.then_some((made, library)));
                }
                Call::AddGenerator(library, uses) => {
                    let index = objects.len();
                    objects.push(Box::new(object_of(uses)));
                    let object = &mut objects[index];
                    has_generators |=
                        succeeds(jitney_library_add_generator(library_of(library), generate, object, null_mut()));
                }
                Call::Define { library, name, is_redirectable } => {
                    let define =
                        if is_redirectable { jitney_library_define_redirectable } else { jitney_library_define };
                    let library = library_of(library);
                    modules
                        .extend(succeeds(define(library, name_of(name), 4096, &mut made)).then_some((made, library)));
                }
                Call::CreateLibrary(name) => {
                    libraries.extend(
                        succeeds(jitney_session_create_library(session, name_of(name), &mut made)).then_some(made),
                    );
                }
                Call::SetLinkOrder(library, order) => {
                    succeeds(jitney_library_set_link_order(library_of(library), order.map(library_of).as_ptr(), 2));
                }
                Call::Lookup { library, names, is_asynchronous } => {
                    let (library, names) = (library_of(library), names.map(name_of));
                    succeeds(match is_asynchronous {
                        true => jitney_library_lookup_async(library, names.as_ptr(), 2, hear, null_mut()),
                        false => jitney_library_lookup_many(library, names.as_ptr(), 2, [0; 2].as_mut_ptr()),
                    });
                }
                Call::LookupInModule(module, name) => {
                    succeeds(jitney_module_lookup(module_of(module), name_of(name), &mut 0));
                    succeeds(jitney_module_size(module_of(module), &mut 0));
                }
                Call::Link(chosen) => {
                    _ = succeeds(jitney_session_link_modules(session, chosen.map(module_of).as_ptr(), 2))
                }
                Call::Redirect(module, name) => {
                    _ = succeeds(jitney_module_redirect(module_of(module), name_of(name), 8192))
                }
                Call::Remove(chosen) => {
                    let chosen = chosen.map(module_of);
                    if succeeds(jitney_session_remove_modules(session, chosen.as_ptr(), 2)) {
                        modules.retain(|(module, _)| !chosen.contains(module));
                    }
                }
                Call::RemoveLibrary(library) => {
                    let library = library_of(library);
                    if succeeds(jitney_library_remove(library)) {
                        libraries.retain(|other| *other != library);
                        modules.retain(|(_, its)| *its != library);
                    }
                }
                Call::SetDispatcher => {
                    _ = succeeds(jitney_session_set_dispatcher(session, keep_task, tasks.cast(), null_mut()))
                }
                Call::RunTask(number) if usize::from(number) < (*tasks).len() => {
                    jitney_task_run((*tasks).remove(number.into()))
                }
                Call::RunTask(_) => {}
            }
        }
        // What generators added has no handle, and so stays.
        if !has_generators {
            let all = Vec::from_iter(modules.iter().map(|it| it.0));
            assert!(succeeds(jitney_session_remove_modules(session, all.as_ptr(), all.len())));
            for figure in 1..=5 {
                let mut value = 0;
                assert!(
                    succeeds(jitney_session_statistic(session, figure, &mut value)) && value == 0,
                    "{figure} is {value}"
                );
            }
        }
        jitney_session_free(session);
        jitney_module_options_free(options);
        Box::from_raw(tasks).into_iter().for_each(|task| jitney_task_run(task));
    }
}

libfuzzer_sys::fuzz_target!(|calls: Vec<Call>| run(calls));
