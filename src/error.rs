//! The one error type: a stable code for programs and a message for people.

use std::fmt::{self, Display, Write as _};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The kind of a failure. The C API has the same, as its `JITNEY_ERROR_` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// An argument is out of range, or does not fit with another.
    InvalidArgument,
    /// A file, a folder, a shared library or a program could not be used.
    Io,
    /// The input is a damaged object or archive, or nothing that Jitney recognizes.
    InvalidObject,
    /// The IR does not parse or verify.
    InvalidIr,
    /// The input was made for another CPU or operating system.
    WrongTarget,
    /// The input is valid, but uses something that the session cannot or may not link.
    Unsupported,
    /// The call needs LLVM, and there is none.
    NoLlvm,
    /// Valid IR could not be compiled.
    CompileFailed,
    /// Nothing defines a name that was looked up.
    SymbolNotFound,
    /// Nothing defines a name that a module needs.
    UndefinedSymbol,
    /// A name is defined twice in one library.
    DuplicateSymbol,
    /// A reference cannot reach its target.
    RelocationOutOfRange,
    /// Memory could not be allocated, mapped or protected.
    OutOfMemory,
    /// Something else still needs what the call would remove or overwrite.
    InUse,
    /// A callback of the host's failed.
    Host,
    /// A bug in Jitney.
    Internal,
    /// A call in an executor failed.
    CallFailed,
    /// The connection to another process has ended.
    Disconnected,
    /// Another process missed a deadline.
    TimedOut,
    /// A module, or the session with it, is too large.
    OverLimit,
}

/// A failure. One pointer wide, so that success stays cheap.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    message: String,
    /// How much of that comes before the places.
    cause_length: usize,
    symbols: Vec<Vec<u8>>,
    /// Lines of the input, or a hint, which come after the whole message.
    excerpt: String,
}

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error whose message is its root cause.
    #[cold]
    pub fn new(code: Code, cause: impl Display) -> Error {
        let message = cause.to_string();
        Error(Box::new(Details {
            code,
            cause_length: message.len(),
            message,
            symbols: Vec::new(),
            excerpt: String::new(),
        }))
    }

    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What is wrong, without where.
    pub fn cause(&self) -> &str {
        &self.0.message[..self.0.cause_length]
    }

    /// Records a symbol that is missing or defined twice.
    #[cold]
    pub fn about(mut self, symbol: &[u8]) -> Error {
        self.0.symbols.push(symbol.into());
        self
    }

    /// The symbols that it is about.
    pub fn symbols(&self) -> &[Vec<u8>] {
        &self.0.symbols
    }

    /// Says where it happened, after the root cause.
    #[cold]
    pub fn within(mut self, place: impl Display) -> Error {
        self.0.message = format!("{}, in {place}", self.0.message);
        self
    }

    /// Says first what kind of thing is wrong.
    #[cold]
    pub fn headed(mut self, heading: &str) -> Error {
        let heading = format!("{heading}: ");
        self.0.message.insert_str(0, &heading);
        self.0.cause_length += heading.len();
        self
    }

    /// Says it in other words and with another code. What is shown under the message stays.
    #[cold]
    pub fn restated(self, code: Code, cause: impl Display) -> Error {
        let mut restated = Error::new(code, cause);
        (restated.0.symbols, restated.0.excerpt) = (self.0.symbols, self.0.excerpt);
        restated
    }

    /// Shows a line of the input, or a hint, under the message.
    #[cold]
    pub fn showing(mut self, line: impl Display) -> Error {
        self.0.excerpt += &format!("\n  {line}");
        self
    }

    /// Adds a line to the message.
    #[cold]
    pub fn followed_by(mut self, line: impl Display) -> Error {
        self.0.message = format!("{self}\n{line}");
        self.0.excerpt.clear();
        self
    }

    /// Runs every result to its end. The first failure gives the code, and each gives a line of the message.
    pub fn join(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
        let joined = results.into_iter().filter_map(Result::err).reduce(|mut first, next| {
            first.0.message = format!("{first}\n{}", next.0.message);
            first.0.excerpt = next.0.excerpt;
            first.0.symbols.extend(next.0.symbols);
            first
        });
        joined.map_or(Ok(()), Err)
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.0.message, self.0.excerpt)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from the name of a [`Code`] and a format string.
#[doc(hidden)]
#[cfg_attr(feature = "internals", macro_export)]
macro_rules! jitney_error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$code, format_args!($($message)+))
    };
}
#[cfg(feature = "internals")]
pub use jitney_error as error;
#[cfg(not(feature = "internals"))]
pub(crate) use jitney_error as error;

/// Runs `work`, and makes an error of a panic.
#[inline]
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(Code::Internal, format_args!("a bug in Jitney: {}", text.unwrap_or("panic"))))
    })
}

/// Shows a user's name or path in quotes, and [`Escaped`].
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "'{}'", Escaped(self.0))
    }
}

/// Shows a symbol's name in quotes, and [`Demangled`].
pub struct Named<'a>(pub &'a [u8]);

impl Display for Named<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "'{}'", Demangled(self.0))
    }
}

/// Shows a symbol's name as its C++ or Rust source has it, and [`Escaped`].
pub struct Demangled<'a>(pub &'a [u8]);

impl Display for Demangled<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(demangle(self.0).as_ref().map_or(self.0, String::as_bytes)).fmt(formatter)
    }
}

/// There is none for a name that is not mangled.
pub fn demangle(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok().filter(|name| name.starts_with("_Z") || name.starts_with("_R"))?;
    let mut text = Bounded(String::new());
    // Rust's older scheme is a part of C++'s, with a hash at the end.
    match rustc_demangle::try_demangle(name) {
        Ok(rust) if name.starts_with("_R") || name.contains("17h") => write!(text, "{rust:#}"),
        _ => cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut text, &Default::default()),
    }
    .ok()?;
    Some(text.0)
}

/// A short name can refer to its own parts so often that it would take gigabytes.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const LONGEST: usize = 16 << 10;
        self.0.push_str(text);
        if self.0.len() <= LONGEST { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Shows a user's text on one line, with control characters and invalid UTF-8 escaped.
pub struct Escaped<'a>(pub &'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(formatter, "{}", character.escape_default())?;
                } else {
                    write!(formatter, "{character}")?;
                }
            }
            write!(formatter, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
