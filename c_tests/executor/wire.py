"""The protocol, byte by byte: `jitney-executor` beside LLVM's, and a session against a peer that misbehaves."""

import re
import socket
import struct
import subprocess
import threading
import unittest
from pathlib import Path

from support.harness import EXECUTOR, JITNEY, LLVM_EXECUTOR, ScratchTest, attempt, run

SETUP, HANGUP, RESULT, CALL = range(4)
MANAGER = "__llvm_orc_SimpleExecutorMemoryManager_"
MAPPER = "__llvm_orc_ExecutorSharedMemoryMapperService_"
LIBRARIES = "__llvm_orc_SimpleExecutorDylibManager_"


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def string(value):
    return words(len(value)) + value


def frame(opcode, sequence=0, tag=0, payload=b""):
    return words(32 + len(payload), opcode, sequence, tag) + payload


def receive(stream):
    """A frame's opcode, sequence number, tag and payload, or None at the end."""
    if header := stream.read(32):
        size, *fields = struct.unpack("<4Q", header)
        return *fields, stream.read(size - 32)
    return None


class Controller:
    def __init__(self, test, program=EXECUTOR):
        self.socket, far = socket.socketpair()
        with far:
            command = [program, f"filedescs={far.fileno()},{far.fileno()}"]
            self.process = subprocess.Popen(command, pass_fds=[far.fileno()], stderr=subprocess.PIPE, text=True)
        test.addCleanup(self.finish)
        self.stream = self.socket.makefile("rb")
        self.setup = receive(self.stream)[3]
        names = re.finditer(rb"(?s)(.)\0{7}(?=(__llvm|llvm|jitney)_)", self.setup)
        spans = [(name.end(), name.end() + name[1][0]) for name in names]
        self.symbols = {self.setup[a:b].decode(): struct.unpack_from("<Q", self.setup, b)[0] for a, b in spans}

    def call(self, name, payload):
        self.socket.sendall(frame(CALL, 7, self.symbols[name], payload))
        opcode, sequence, _, result = receive(self.stream)
        assert (opcode, sequence) == (RESULT, 7)
        return result

    def instance(self, service):
        return words(self.symbols[service + "Instance"])

    def expect_address(self, name, payload):
        result = self.call(name, payload)
        assert result[0] == 1, result
        return struct.unpack_from("<Q", result, 1)[0]

    def finish(self):
        self.stream.close()
        self.socket.close()
        if self.process.returncode is None:
            self.errors = self.process.communicate(timeout=60)[1]
        return self.process.returncode, self.errors


class Executor(ScratchTest):
    def test_it_announces_what_llvms_does_without_llvm(self):
        ours, theirs = Controller(self), Controller(self, LLVM_EXECUTOR)
        self.assertEqual({name for name in ours.symbols if not name.startswith("jitney_")}, set(theirs.symbols))
        self.assertEqual(len(theirs.symbols), 34)
        self.assertEqual(ours.setup[:43], theirs.setup[:43])
        self.assertNotIn("LLVM", Path(f"/proc/{ours.process.pid}/maps").read_text() + run("ldd", EXECUTOR))
        self.assertEqual(ours.finish(), (0, ""))

    def test_memory_access_and_calls_agree_with_llvms(self):
        def transcript(peer):
            base = peer.expect_address(MANAGER + "reserve_wrapper", peer.instance(MANAGER) + words(4096))
            process = peer.expect_address(LIBRARIES + "open_wrapper", peer.instance(LIBRARIES) + words(0, 0))

            def bootstrap(name, payload):
                return peer.call(f"__llvm_orc_bootstrap_{name}_wrapper", payload)

            def resolve(name, is_required):
                return LIBRARIES + "resolve_wrapper", words(process, 1) + string(name) + bytes([is_required])

            def find(name):
                return peer.call(*resolve(name, True))[10:18]

            for kind, size in [("uint8s", 1), ("uint16s", 2), ("uint32s", 4), ("uint64s", 8), ("pointers", 8)]:
                yield bootstrap(f"mem_write_{kind}", words(1, base + size) + bytes(range(1, size + 1)))
                yield bootstrap(f"mem_read_{kind}", words(2, base, base + size))
            yield bootstrap("mem_write_buffers", words(1, base) + string(b"text\0"))
            yield bootstrap("mem_read_buffers", words(2, base, base + 16, base, base))
            yield bootstrap("mem_read_strings", words(1, base + 1))
            yield bootstrap("run_as_int_function", find(b"abs") + struct.pack("<i", -5))
            yield bootstrap("run_as_void_function", find(b"getpagesize"))
            yield bootstrap("run_as_main", find(b"abs") + words(2) + string(b"a") + string(b"b"))
            yield peer.call(*resolve(b"absent", True)), peer.call(*resolve(b"absent", False))
            yield peer.call(LIBRARIES + "open_wrapper", peer.instance(LIBRARIES) + words(0, 1))[0]
            yield peer.call(MANAGER + "reserve_wrapper", peer.instance(MANAGER) + words(0) + b"surplus")
            yield peer.call(MANAGER + "release_wrapper", peer.instance(MANAGER) + words(2, 0, base))

        self.assertEqual(list(transcript(Controller(self))), list(transcript(Controller(self, LLVM_EXECUTOR))))

    def test_truncated_arguments_and_impossible_counts_give_an_empty_result(self):
        peer = Controller(self)
        for name in peer.symbols:
            if name.endswith(("wrapper", "Action", "Reserve", "nitialize", "Release")):
                self.assertEqual(peer.call(name, b"short"), b"", name)
        for name, payload in [
            (MANAGER + "release_wrapper", peer.instance(MANAGER) + words(2**61)),
            (MANAGER + "initialize_wrapper", peer.instance(MANAGER) + words(1) + b"\3" + words(8, 8, 2**61)),
            (MANAGER + "reserve_wrapper", words(0, 1)),
            ("__llvm_orc_bootstrap_mem_read_buffers_wrapper", words(1, 8, 2**61)),
            ("__llvm_orc_bootstrap_mem_read_buffers_wrapper", words(1, 16, 8)),
        ]:
            self.assertEqual(peer.call(name, payload), b"", name)
        self.assertIn(b"no unwind table", peer.call("llvm_orc_deregisterEHFrameAllocAction", words(8, 16)))
        self.assertEqual(peer.finish(), (0, ""))

    def test_bad_frames_end_it_with_a_message(self):
        for sent, message in [
            (b"short", "truncated"),
            (words(31, CALL, 0, 0), "31 bytes"),
            (words(2**62, CALL, 0, 0), "limits"),
            (words(2**30, CALL, 0, 0) + b"little", "truncated"),
            (frame(0x103), "unknown opcode 259"),
            (frame(SETUP), "setup"),
            (frame(RESULT), "no call awaits"),
        ]:
            peer = Controller(self)
            run("prlimit", f"--pid={peer.process.pid}", f"--as={256 << 20}")
            peer.socket.sendall(sent)
            status, errors = peer.finish()
            self.assertEqual(status, 1)
            self.assertIn(message, errors)

    def test_a_hangup_ends_it_and_a_failed_dealloc_action_is_reported(self):
        peer = Controller(self)
        base = peer.expect_address(MANAGER + "reserve_wrapper", peer.instance(MANAGER) + words(1))
        action = words(0, 0, peer.symbols["llvm_orc_deregisterEHFrameAllocAction"]) + string(words(8, 16))
        request = peer.instance(MANAGER) + words(1) + b"\3" + words(base, 1, 0, 1) + action
        self.assertEqual(peer.expect_address(MANAGER + "initialize_wrapper", request), base)
        peer.socket.sendall(frame(HANGUP))
        self.assertIsNone(receive(peer.stream))
        self.assertEqual(peer.finish(), (1, "jitney-executor: no unwind table is registered at 0x8\n"))

    def test_it_keeps_reading_while_a_reply_is_blocked(self):
        peer, size = Controller(self), 4 << 20
        peer.socket.settimeout(60)
        base = peer.expect_address(MANAGER + "reserve_wrapper", peer.instance(MANAGER) + words(2 * size))
        read, write = (peer.symbols[f"__llvm_orc_bootstrap_mem_{verb}_buffers_wrapper"] for verb in ["read", "write"])
        peer.socket.sendall(frame(CALL, 0, read, words(1, base, base + size)))
        peer.socket.recv(1, socket.MSG_PEEK)
        peer.socket.sendall(frame(CALL, 1, write, words(1, base + size) + string(bytes(size))))
        self.assertEqual([len(receive(peer.stream)[3]) for _ in range(2)], [16 + size, 0])

    def test_a_call_that_never_returns_holds_up_neither_an_error_nor_the_exit(self):
        peer = Controller(self)
        process = peer.expect_address(LIBRARIES + "open_wrapper", peer.instance(LIBRARIES) + words(0, 0))
        pause = peer.call(LIBRARIES + "resolve_wrapper", words(process, 1) + string(b"pause") + b"\1")[10:18]
        peer.socket.sendall(
            frame(CALL, 0, peer.symbols["__llvm_orc_bootstrap_run_as_void_function_wrapper"], pause) + frame(9)
        )
        self.assertEqual(receive(peer.stream), (HANGUP, 0, 0, b"\1" + string(b"the peer sent the unknown opcode 9")))
        status, errors = peer.finish()
        self.assertEqual(status, 1)
        self.assertIn("still running", errors)

    def test_a_calls_thread_ends_before_its_result_is_sent(self):
        source = """
            #include <pthread.h>
            #include <unistd.h>
            static _Atomic int ended;
            static void end(void *unused) { usleep(20000); ended++; }
            static pthread_key_t key;
            int leave_destructor(void) { pthread_key_create(&key, end); return pthread_setspecific(key, &key); }
            int count_ended(void) { return ended; }
            int block(void) { while (!ended) usleep(1000); return usleep(500000); }"""
        run("gcc", "-shared", self.compile("calls.c", source, "-fPIC"), "-o", "calls.so")
        peer, run_function = Controller(self), "__llvm_orc_bootstrap_run_as_void_function_wrapper"
        request = peer.instance(LIBRARIES) + string(b"./calls.so") + words(0)
        library = peer.expect_address(LIBRARIES + "open_wrapper", request)
        block, leave_destructor, count_ended = (
            peer.call(LIBRARIES + "resolve_wrapper", words(library, 1) + string(name) + b"\1")[10:18]
            for name in [b"block", b"leave_destructor", b"count_ended"]
        )
        peer.socket.settimeout(60)
        peer.socket.sendall(frame(CALL, 0, peer.symbols[run_function], block))
        peer.call(run_function, leave_destructor)
        peer.socket.sendall(frame(CALL, 1, peer.symbols[run_function], count_ended))
        self.assertEqual({receive(peer.stream)[1::2] for _ in range(2)}, {(0, bytes(4)), (1, b"\1\0\0\0")})

    def test_no_shared_memory_name_is_left(self):
        peer = Controller(self)
        results = [peer.call(MAPPER + "Reserve", peer.instance(MAPPER) + words(100)) for _ in range(3)]
        files = [Path("/dev/shm" + result[17:].decode()) for result in results]
        self.assertTrue(all(file.exists() for file in files))
        request = peer.instance(MAPPER) + results[0][1:9] + words(1) + b"\1" + results[0][1:9] + words(1, 0)
        peer.expect_address(MAPPER + "Initialize", request)
        self.assertEqual(peer.call(MAPPER + "Release", peer.instance(MAPPER) + words(1) + results[1][1:9]), b"\0")
        self.assertEqual([file.exists() for file in files], [False, False, True])
        peer.finish()
        self.assertFalse(files[2].exists())

    def test_it_listens_only_where_it_is_told(self):
        program = self.compile("main.c", "int main(void) { return 42; }")
        for given, expected in [("0", "tcp:127.0.0.1:"), (":0", "tcp:127.0.0.1:"), ("127.0.0.2:0", "tcp:127.0.0.2:")]:
            with subprocess.Popen([EXECUTOR, f"listen={given}"], stderr=subprocess.PIPE, text=True) as executor:
                address = executor.stderr.readline().split()[-1]
                self.assertEqual(attempt(JITNEY, "run", "--executor", address, program).returncode, 42)
            self.assertEqual((address[: len(expected)], executor.returncode), (expected, 0))

    def test_bad_arguments(self):
        for arguments, message in [([], "Usage"), (["filedescs=9"], "Usage"), (["8", "9"], "descriptor 8")]:
            result = attempt(EXECUTOR, *arguments)
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr)


class Session(ScratchTest):
    def run_against(self, serve, *files):
        """Runs `jitney run` on a Unix socket that `serve` answers."""
        Path("socket").unlink(missing_ok=True)
        with socket.create_server("socket", family=socket.AF_UNIX) as listener:

            def accept():
                with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                    serve(connection, stream)

            thread = threading.Thread(target=accept)
            thread.start()
            result = attempt(JITNEY, "run", "--executor", "unix:socket", *files)
            thread.join()
        return result

    def test_a_peer_that_breaks_the_protocol_is_an_error(self):
        program = self.compile("main.c", "int main(void) { return 0; }")
        setup = frame(SETUP, payload=Controller(self).setup)
        for sent, message in [
            (b"HTTP/1.1 400 Bad Request\r\n\r\n" * 2, "limits"),
            (frame(SETUP, payload=string(b"x86_64-linux") + words(4096, 2**61)), "not a valid setup"),
            (frame(SETUP, payload=string(b"riscv64-linux-gnu") + words(4096, 0, 0)), "riscv64"),
            (frame(SETUP, payload=string(b"x86_64-linux") + words(4096, 0, 0)), "no bootstrap symbol"),
            (setup + frame(RESULT, 99), "no call awaits"),
            (setup + frame(HANGUP, payload=b"\1" + string(b"tired")), "tired"),
            (setup + frame(RESULT, 0, payload=b"\1" + words(2**64 - 4096)) + frame(9), "unknown opcode"),
        ]:
            result = self.run_against(
                lambda connection, stream, sent=sent: (connection.sendall(sent), stream.read()), program
            )
            self.assertEqual(result.returncode, 125)
            self.assertIn(message, result.stderr)

    def test_each_small_object_takes_one_round_trip(self):
        def count_calls(files):
            peer, calls = Controller(self), []

            def relay(connection, stream):
                connection.sendall(frame(SETUP, payload=peer.setup))
                while call := receive(stream):
                    calls.append(call)
                    peer.socket.sendall(frame(*call))
                    connection.sendall(frame(*receive(peer.stream)))

            self.assertEqual(self.run_against(relay, *files).returncode, 0)
            return len(calls)

        source = 'int atoi(const char *); int {}(void) {{ return atoi("0"); }}'
        files = [self.compile(f"{name}.c", source.format(name)) for name in ["main", "a", "b", "c"]]
        self.assertEqual(count_calls(files) - count_calls(files[:1]), 3)


unittest.main()
