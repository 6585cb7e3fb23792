//! LLVM's "simple packed serialization": little-endian, with no padding and no type tags.

use std::ffi::CString;
use std::ops::Range;

use crate::error::{Error, Result, error};

/// A value that can be written.
pub trait Encode {
    /// Appends it.
    fn encode(&self, output: &mut Vec<u8>);
}

/// A value that can be read, perhaps borrowing from the input.
pub trait Decode<'a>: Sized {
    /// Takes it from the front, or gives `None` if the input is too short or makes no sense.
    fn decode(input: &mut &'a [u8]) -> Option<Self>;
}

/// The bytes of a value.
pub fn encode(value: &impl Encode) -> Vec<u8> {
    let mut output = Vec::with_capacity(64);
    value.encode(&mut output);
    output
}

/// The value of some bytes. Like LLVM, it ignores any that are left over.
pub fn decode<'a, T: Decode<'a>>(mut input: &'a [u8]) -> Option<T> {
    T::decode(&mut input)
}

/// A string or a buffer: a sequence of bytes that is read without copying.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

/// LLVM's `Error`, where zero means success. A plain `Result` is its `Expected`, where one does.
pub struct Status(pub Result<()>);

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Encode for $integer {
            fn encode(&self, output: &mut Vec<u8>) {
                output.extend_from_slice(&self.to_le_bytes());
            }
        }

        impl Decode<'_> for $integer {
            fn decode(input: &mut &[u8]) -> Option<Self> {
                input.split_off(..size_of::<Self>())?.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )+};
}
integers!(u8, u16, u32, u64, i32, i64);

macro_rules! tuples {
    ($(($($field:ident),*))+) => {$(
        #[allow(non_snake_case, unused_variables)]
        impl<$($field: Encode),*> Encode for ($($field,)*) {
            fn encode(&self, output: &mut Vec<u8>) {
                let ($($field,)*) = self;
                $($field.encode(output);)*
            }
        }

        #[allow(unused_variables)]
        impl<'a, $($field: Decode<'a>),*> Decode<'a> for ($($field,)*) {
            fn decode(input: &mut &'a [u8]) -> Option<Self> {
                Some(($($field::decode(input)?,)*))
            }
        }
    )+};
}
tuples!(()(A, B)(A, B, C)(A, B, C, D));

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, output: &mut Vec<u8>) {
        T::encode(self, output);
    }
}

impl Encode for bool {
    fn encode(&self, output: &mut Vec<u8>) {
        output.push(u8::from(*self));
    }
}

impl Decode<'_> for bool {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        u8::decode(input).map(|byte| byte != 0)
    }
}

impl Encode for Bytes<'_> {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.0.len() as u64).encode(output);
        output.extend_from_slice(self.0);
    }
}

impl<'a> Decode<'a> for Bytes<'a> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let size = usize::try_from(u64::decode(input)?).ok()?;
        input.split_off(..size).map(Bytes)
    }
}

impl Encode for CString {
    fn encode(&self, output: &mut Vec<u8>) {
        Bytes(self.as_bytes()).encode(output);
    }
}

impl Decode<'_> for CString {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        CString::new(Bytes::decode(input)?.0).ok()
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.len() as u64).encode(output);
        for element in self.iter() {
            element.encode(output);
        }
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.as_slice().encode(output);
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    /// The vector grows with the elements that are really there, never by the count that was claimed.
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        (0..u64::decode(input)?).map(|_| T::decode(input)).collect()
    }
}

impl Encode for Range<u64> {
    fn encode(&self, output: &mut Vec<u8>) {
        (self.start, self.end).encode(output);
    }
}

impl Decode<'_> for Range<u64> {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let (start, end) = Decode::decode(input)?;
        (start <= end).then_some(start..end)
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        self.is_some().encode(output);
        for value in self.iter() {
            value.encode(output);
        }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        if bool::decode(input)? { T::decode(input).map(Some) } else { Some(None) }
    }
}

impl Encode for Error {
    fn encode(&self, output: &mut Vec<u8>) {
        Bytes(self.to_string().as_bytes()).encode(output);
    }
}

impl Decode<'_> for Error {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        Some(error!(CallFailed, "{}", String::from_utf8_lossy(Bytes::decode(input)?.0)))
    }
}

impl<T: Encode> Encode for Result<T> {
    fn encode(&self, output: &mut Vec<u8>) {
        match self {
            Ok(value) => (true, value).encode(output),
            Err(failure) => (false, failure).encode(output),
        }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Result<T> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        if bool::decode(input)? { T::decode(input).map(Ok) } else { Error::decode(input).map(Err) }
    }
}

impl Encode for Status {
    fn encode(&self, output: &mut Vec<u8>) {
        self.0.as_ref().err().encode(output);
    }
}

impl Decode<'_> for Status {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        Some(Status(Option::<Error>::decode(input)?.map_or(Ok(()), Err)))
    }
}
