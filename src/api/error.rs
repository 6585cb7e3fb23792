use std::ffi::CString;
use std::fmt;

pub use crate::error::Code as ErrorKind;
use crate::error::{self, Quoted, catch, error};

/// Why a call failed. The session is as it was before, and can go on.
///
/// ```
/// let error = jitney::Session::new()?.add("define i32 @f() { ret i64 1 }").unwrap_err();
/// assert_eq!(error.kind(), jitney::ErrorKind::InvalidIr);
/// println!("{error}");
/// # Ok::<(), jitney::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(error::Error);

/// The result of anything in Jitney that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.code()
    }

    /// The names, as an object has them, of the symbols that are missing or defined twice.
    pub fn symbols(&self) -> impl Iterator<Item = &[u8]> {
        self.0.symbols().iter().map(Vec::as_slice)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// It is what `main` and `unwrap` print, so the lines of the message stay lines.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Runs the body of an API function. A panic in it is a bug of Jitney's, and becomes an error.
pub fn guard<T>(body: impl FnOnce() -> error::Result<T>) -> Result<T> {
    catch(body).map_err(Error)
}

pub fn symbol_name(name: &str) -> error::Result<CString> {
    CString::new(name).map_err(|_| error!(InvalidArgument, "the name {} has a zero byte", Quoted(name.as_bytes())))
}
