"""Calls of functions that are in an executor.

A call is one message, which the executor copies, works on and sends back. It has four words: the adapter, the
function, where the slots are, and a count. Then come that many places, the slots, and the buffers that were passed. A
place is the offset of a word that holds an offset, which the executor makes an address.
"""

from __future__ import annotations

import ctypes
import struct
from functools import partial

import jitney

from . import _adapters, _native
from ._signature import Signature

# A buffer keeps its address modulo this, since code may rely on its alignment.
ALIGNMENT = 64

WRAPPER = b"""
declare ptr @aligned_alloc(i64, i64)
declare ptr @memcpy(ptr, ptr, i64)

define { ptr, i64 } @wrapper(ptr %message, i64 %size) {
entry:
  %copy = call ptr @aligned_alloc(i64 64, i64 %size)
  %has_failed = icmp eq ptr %copy, null
  br i1 %has_failed, label %fail, label %begin
fail:
  ret { ptr, i64 } zeroinitializer
begin:
  call ptr @memcpy(ptr %copy, ptr %message, i64 %size)
  %count_at = getelementptr i64, ptr %copy, i64 3
  %count = load i64, ptr %count_at
  br label %relocate
relocate:
  %left = phi i64 [ %count, %begin ], [ %fewer, %relocate ]
  %place_at = getelementptr i64, ptr %count_at, i64 %left
  %place = load i64, ptr %place_at
  %word = getelementptr i8, ptr %copy, i64 %place
  %offset = load i64, ptr %word
  %address = getelementptr i8, ptr %copy, i64 %offset
  store ptr %address, ptr %word
  %fewer = sub i64 %left, 1
  %is_done = icmp eq i64 %fewer, 0
  br i1 %is_done, label %call, label %relocate
call:
  %header = load [3 x ptr], ptr %copy
  %adapter = extractvalue [3 x ptr] %header, 0
  %function = extractvalue [3 x ptr] %header, 1
  %slots = extractvalue [3 x ptr] %header, 2
  call void %adapter(ptr %function, ptr %slots)
  %start = insertvalue { ptr, i64 } zeroinitializer, ptr %copy, 0
  %result = insertvalue { ptr, i64 } %start, i64 %size, 1
  ret { ptr, i64 } %result
}
"""

# The slot that has its address, that address, its size, and whether it can be written.
Buffer = tuple[int, int, int, bool]


class Adapters:
    """Those for one session's executor."""

    def __init__(self, session: _native.Handle) -> None:
        self.session = session
        self.wrapper = 0
        self.plans: dict[str, _adapters.Plan] = {}

    def plan(self, type: str) -> _adapters.Plan:
        """For the functions of a type."""
        if type not in self.plans:
            signature = Signature(type)
            items = signature.items()
            self.wrapper = self.wrapper or _adapters.link(self.session, WRAPPER, b"wrapper")
            adapter = _adapters.link(self.session, _adapters.adapter(signature), b"adapter")
            transport = partial(call, self.session, self.wrapper, adapter, 8 * signature.slot_count())
            self.plans[type] = _adapters.plan(items, 0, transport)
        return self.plans[type]


def call(
    session: _native.Handle, wrapper: int, adapter: int, size: int, function: int, slots: int, buffers: list[Buffer]
) -> None:
    """Calls a function on `size` bytes of slots in this process, and brings back what it has changed."""
    slots_at = 8 * (5 + len(buffers))
    places = [16, *(slots_at + 8 * slot for slot, *_ in buffers)]
    message = bytearray(struct.pack(f"={4 + len(places)}Q", adapter, function, slots_at, len(places), *places))
    message += ctypes.string_at(slots, size)
    offsets = append_buffers(message, buffers)
    for slot, offset in offsets.items():
        struct.pack_into("=Q", message, slots_at + 8 * slot, offset)
    message += bytes(ALIGNMENT - len(message) % ALIGNMENT)

    answer = _native.call_wrapper(session, wrapper, bytes(message))
    if len(answer) != len(message):
        raise jitney.Error(jitney.Code.OUT_OF_MEMORY, f"the executor has no room for a call of {len(message)} bytes")
    ctypes.memmove(slots, answer[slots_at : slots_at + size], size)
    for slot, address, length, is_writable in buffers:
        if is_writable:
            ctypes.memmove(address, answer[offsets[slot] : offsets[slot] + length], length)


def append_buffers(message: bytearray, buffers: list[Buffer]) -> dict[int, int]:
    """Gives each one's offset, by its slot. Buffers that overlap here do so in the message too."""
    offsets = {}
    # The address up to which memory has been copied.
    end = -1
    for slot, address, length, _ in sorted(buffers, key=lambda buffer: buffer[1]):
        if address > end:
            # Python has a zero after `bytes`, and so there is at least one between buffers.
            message += bytes((address - len(message) - 1) % ALIGNMENT + 1)
            end = address
        offsets[slot] = len(message) - (end - address)
        if address + length > end:
            message += (ctypes.c_char * (address + length - end)).from_address(end)
            end = address + length
    return offsets
