//! What `jitney exec` does: it runs a command with the library of `src/preload/` in `LD_PRELOAD`.

use std::ffi::{CString, OsStr, OsString, c_int};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::compile::llvm::major_of;
use crate::error::{Quoted, Result, error};
use crate::os::{self, Command};
use crate::statistics::{self, Figure, Summary};

/// `LD_PRELOAD` is split at the first two and expanded at the last, and has no way to quote them.
const SPECIAL: &[u8] = b" :$";

/// A command, and the variables that it gets beside this process's.
pub struct Preloading {
    arguments: Vec<CString>,
    variables: Vec<(&'static str, OsString)>,
}

fn quoted(path: &Path) -> Quoted<'_> {
    Quoted(path.as_os_str().as_bytes())
}

/// The program may have closed standard error.
fn say(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

impl Preloading {
    /// The first argument is the program.
    pub fn new(arguments: Vec<CString>, mut variables: Vec<(&'static str, OsString)>) -> Result<Preloading> {
        let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        variables.push(("LD_PRELOAD", appended(others, preloadable_path()?.as_os_str())));
        Ok(Preloading { arguments, variables })
    }

    /// Becomes the program, so that its signals and its exit status need no passing on. If that fails, this says why
    /// and gives the status that a shell would.
    pub fn exec(&self) -> c_int {
        self.report_failure(self.command().exec())
    }

    /// Waits for the program, prints the summary of all its processes, and ends as the program did.
    pub fn run_with_statistics(mut self) -> Result<c_int> {
        let name = format!("jitney-stats-{}-{}", std::process::id(), os::now());
        let path = std::path::absolute(std::env::temp_dir().join(&name)).unwrap_or_else(|_| name.into());
        let created = File::options().read(true).append(true).create_new(true).mode(0o600).open(&path);
        let mut file = created.map_err(|cause| error!(Io, "cannot create {}: {cause}", quoted(&path)))?;
        self.variables.push((statistics::LOG, path.clone().into()));

        let mut log = Vec::new();
        let status = self.command().supervise(|cause| {
            fs::remove_file(&path).ok();
            self.report_failure(cause)
        });
        // A process that lives on then prints its own summary.
        let was_started = fs::remove_file(&path).is_ok();
        let status = status.map_err(|cause| error!(Io, "cannot run the program: {cause}"))?;
        file.read_to_end(&mut log).map_err(|cause| error!(Io, "cannot read {}: {cause}", quoted(&path)))?;
        if was_started || !log.is_empty() {
            say(&summary(&log));
        }
        Ok(os::end_as(status))
    }

    fn command(&self) -> Command {
        let is_kept = |name: &OsString| self.variables.iter().all(|(ours, _)| name != ours);
        let inherited = std::env::vars_os().filter(|(name, _)| is_kept(name));
        let all = inherited.chain(self.variables.iter().map(|(name, value)| (name.into(), value.clone())));
        let entry = |(name, value): (OsString, OsString)| CString::new([name.into_vec(), value.into_vec()].join(&b'='));
        Command { arguments: self.arguments.clone(), environment: all.flat_map(entry).collect() }
    }

    fn report_failure(&self, cause: io::Error) -> c_int {
        let program = self.arguments.first().map_or(&[][..], |it| it.to_bytes());
        say(&format!("jitney: cannot run {}: {cause}\n", Quoted(program)));
        if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

/// Ours comes last, since some libraries insist on being first.
fn appended(mut list: OsString, library: &OsStr) -> OsString {
    if list.as_bytes().split(|byte| b" :".contains(byte)).all(|entry| entry != library.as_bytes()) {
        list.extend([OsStr::new(if list.is_empty() { "" } else { ":" }), library]);
    }
    list
}

/// The library's path, or that of a link to it if `LD_PRELOAD` cannot hold its own.
fn preloadable_path() -> Result<PathBuf> {
    let program = os::own_file().unwrap_or_default().path;
    let library = program.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib/jitney/preload.so");
    if let Err(cause) = library.metadata() {
        return Err(error!(Io, "cannot use {}: {cause}", quoted(&library))
            .followed_by("  this Jitney was built without LLVM, or has been parted from its lib folder"));
    }
    let is_plain = |path: &Path| !path.as_os_str().as_bytes().iter().any(|byte| SPECIAL.contains(byte));
    if is_plain(&library) {
        return Ok(library);
    }
    // The link has to outlast every process that inherits the variable, in a folder where no other user can replace it.
    let folder_in = |(name, below)| Some(Path::new(&std::env::var_os(name)?).join(below));
    let folders = [("XDG_CACHE_HOME", "jitney"), ("HOME", ".cache/jitney"), ("XDG_RUNTIME_DIR", "jitney")];
    let mut folders = folders.into_iter().filter_map(folder_in).filter(|it| it.is_absolute() && is_plain(it));
    folders.find_map(|folder| link_in(&folder, &library)).ok_or_else(|| {
        error!(Io, "LD_PRELOAD cannot name {}, which has a space, a colon or a dollar sign", quoted(&library))
            .followed_by("  set XDG_CACHE_HOME to a folder of yours that has none, and Jitney makes a link there")
    })
}

fn link_in(folder: &Path, library: &Path) -> Option<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder).ok()?;
    folder.metadata().ok().filter(|status| status.uid() == os::user_id() && status.mode() & 0o022 == 0)?;
    let link = folder.join(format!("preload-{:.16}.so", blake3::hash(library.as_os_str().as_bytes()).to_hex()));
    symlink(library, &link).ok();
    (link.read_link().ok()? == library).then_some(link)
}

fn summary(log: &[u8]) -> String {
    let summary = Summary::of_log(log);
    if summary.get(Figure::Processes) > 0 {
        return summary.to_string();
    }
    let files = statistics::loaded_files(log);
    let own = os::own_file().unwrap_or_default().path;
    let mut reasons = Vec::from_iter(files.iter().filter(|&&file| file != own).filter_map(|file| llvm_in(file)));
    if files.is_empty() {
        reasons.push("the program takes no preloaded library, as when it is statically linked or set-user-ID".into());
    } else if reasons.is_empty() {
        reasons.push("no process was seen to load LLVM".into());
    }
    let reasons: String = reasons.iter().map(|reason| format!("jitney: {reason}\n")).collect();
    format!("jitney: 0 modules compiled: nothing reached Jitney\n{reasons}")
}

/// If a loaded file holds an LLVM, says why Jitney may have got nothing from that.
fn llvm_in(file: &Path) -> Option<String> {
    if let Some(major) = major_of(&CString::new(file.as_os_str().as_bytes()).ok()?) {
        return Some(format!("LLVM {major} was loaded, but no JIT was made with MCJIT, LLJIT or ORC's C API"));
    }
    // Every copy has this text for its fatal errors, even one that has no symbols.
    memchr::memmem::find(&fs::read(file).ok()?, b"LLVM ERROR: ")?;
    Some(format!("{} has a statically linked LLVM, and nothing can come between the two", quoted(file)))
}
