//! A stream from a peer, and each frame's payload as every kind of message.

#![no_main]

use std::ffi::CString;
use std::io::Write;
use std::ops::Range;
use std::os::unix::net::UnixStream;

use jitney::executor::Bootstrap;
use jitney::executor::wire::{Bytes, Calls, Deadline, FrameReader, Status, decode};

fn decode_as_everything(payload: &[u8]) {
    decode::<(Bytes, u64, Bootstrap)>(payload);
    decode::<Status>(payload);
    decode::<jitney::error::Result<Vec<u64>>>(payload);
    decode::<(u64, Vec<CString>)>(payload);
    decode::<(u64, Vec<(u8, Range<u64>, Bytes)>, Vec<((u64, Bytes), (u64, Bytes))>)>(payload);
    decode::<(u64, Vec<(Bytes, bool)>)>(payload);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut peer, ours) = UnixStream::pair().expect("a socket");
    peer.write_all(&bytes[..bytes.len().min(64 << 10)]).expect("room in its buffer");
    drop(peer);
    let (mut reader, mut calls) = (FrameReader::new(ours.into()), Calls::default());
    let sequence = calls.begin(None).expect("a first call");
    while let Some(frame) = jitney_fuzz::tolerate(reader.next_frame(Deadline::default())).flatten() {
        decode_as_everything(&frame.payload);
        jitney_fuzz::tolerate(calls.deliver(frame));
    }
    calls.take(sequence);
    decode_as_everything(bytes);
});
