//! LLVM's protocol between a *controller* and an *executor*, as version 22 speaks it.
//!
//! After the executor has announced its bootstrap symbols, everything is a call to a *wrapper function*, named by its
//! address: bytes in, bytes out. Calls go both ways, several can be in flight, and results come in any order.

mod address;
mod admission;
mod calls;
mod frame;
pub mod names;
mod secret;
mod serialize;
mod wrapper;

pub use address::Address;
pub use admission::enter;
pub use calls::Calls;
pub use frame::{Deadline, Frame, FrameReader, FrameWriter, LARGEST_FRAME, Opcode};
pub use secret::Secret;
pub use serialize::{Bytes, Decode, Encode, Status, decode, encode};
pub use wrapper::{WrapperResult, answer, call_wrapper};
