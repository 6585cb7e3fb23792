"""Whom a listening executor admits, and whom a controller talks to. Every connection stays on loopback."""

import os
import signal
import socket
import struct
import subprocess
import sys
import unittest
from pathlib import Path

from support.harness import EXECUTOR, JITNEY, ScratchTest, attempt

SECRET = b"not to be seen on the wire"
OURS, STRANGER = os.geteuid(), 54321

# Passes one connection on to a port, and then prints what went each way. Each of its two sockets has a user of its own.
RELAY = """
import os, select, socket, sys
host, port, listening_user, connecting_user = sys.argv[1], *map(int, sys.argv[2:])
family = socket.AF_INET6 if ":" in host else socket.AF_INET
os.seteuid(listening_user)
listener = socket.create_server((host, 0), family=family)
print(listener.getsockname()[1], flush=True)
if listener not in select.select([listener, sys.stdin], [], [])[0]:
    sys.exit()
near = listener.accept()[0]
os.seteuid(0), os.seteuid(connecting_user)
far = socket.socket(family)
far.connect((host, port))
seen = {near: b"", far: b""}
try:
    while (source := select.select([near, far, sys.stdin], [], [])[0][0]) in seen and (data := source.recv(1 << 16)):
        seen[source] += data
        (far if source is near else near).sendall(data)
except ConnectionError:
    pass
print(seen[near].hex(), seen[far].hex(), sep=",")
"""


def can_reach(host):
    """Containers often have no IPv6."""
    try:
        if ":" in host:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def read_frame(stream):
    size, opcode, _, _ = struct.unpack("<4Q", stream.read(32))
    return opcode, stream.read(size - 32)


class Admission(ScratchTest):
    def setUp(self):
        super().setUp()
        self.program = self.compile("main.c", "int main(void) { return 42; }")
        for name, content in [("secret", SECRET + b"\n"), ("bare", SECRET), ("wrong", SECRET.upper())]:
            Path(name).touch(0o600)
            Path(name).write_bytes(content)

    def start(self, command, **options):
        process = self.enterContext(subprocess.Popen(command, text=True, **options))
        self.addCleanup(process.terminate)
        return process

    def listen(self, host, *arguments, under=(), **options):
        """Starts an executor, and returns its port."""
        command = [*under, EXECUTOR, f"listen={host}:0", *arguments]
        self.executor = self.start(command, stderr=subprocess.PIPE, **options)
        return int(self.executor.stderr.readline().rpartition(":")[2])

    def relay(self, host, port, listening_user, connecting_user):
        # Only root can be another user.
        python = ["sudo"] * (OURS != 0) + [sys.executable, "-c", RELAY]
        arguments = map(str, [host.strip("[]"), port, listening_user, connecting_user])
        # It may not be ours to signal, so it ends with its connection, or with its input.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.relaying = subprocess.Popen([*python, *arguments], text=True, **pipes)
        self.addCleanup(self.relaying.communicate)
        return int(self.relaying.stdout.readline())

    def connect(self, port):
        connection = self.enterContext(socket.create_connection(("127.0.0.1", port), timeout=60))
        return connection, self.enterContext(connection.makefile("rb"))

    def run_on(self, host, port, secret=None):
        options = ["--executor-secret-file", secret] if secret else []
        return attempt(JITNEY, "run", "--executor", f"tcp:{host}:{port}", *options, self.program)

    def check_refused(self, result, message):
        self.assertEqual(result.returncode, 125, result.stderr)
        self.assertIn(message, result.stderr)

    def check_served(self, result):
        self.assertEqual((result.returncode, result.stderr, self.executor.wait(60)), (42, "", 0))

    def test_another_user_is_turned_away_and_the_executor_goes_on_listening(self):
        for bound, dialled in [("127.0.0.1", "127.0.0.1"), ("[::1]", "[::1]"), ("127.0.0.1", "[::ffff:127.0.0.1]")]:
            if not can_reach(dialled):
                continue
            with self.subTest(dialled):
                port = self.listen(bound)
                refused = self.run_on(bound, self.relay(bound, port, OURS, STRANGER))
                self.check_refused(refused, f"the controller belongs to another user, {STRANGER}")
                self.check_served(self.run_on(dialled, port))

    def test_a_namespace_in_which_all_users_look_alike_admits_nobody(self):
        port = self.listen("127.0.0.1", under=["unshare", "--user"])
        self.check_refused(self.run_on("127.0.0.1", port), "user namespace")

    def test_a_peer_that_has_closed_does_not_pass_for_root(self):
        port = self.listen("127.0.0.1")
        self.executor.send_signal(signal.SIGSTOP)
        os.waitpid(self.executor.pid, os.WUNTRACED)
        socket.create_connection(("127.0.0.1", port)).close()
        self.executor.send_signal(signal.SIGCONT)
        self.check_served(self.run_on("127.0.0.1", port))

    def test_a_controller_tells_another_users_listener_nothing(self):
        for host in filter(can_reach, ["127.0.0.1", "[::1]"]):
            refused = self.run_on(host, self.relay(host, self.listen(host), STRANGER, OURS))
            self.check_refused(refused, f"the executor belongs to another user, {STRANGER}")
            self.assertEqual(self.relaying.stdout.read().split(",")[0], "")

    def test_any_other_address_needs_a_secret_on_both_sides(self):
        for host in ["0.0.0.0", "[::]"]:
            result = attempt(EXECUTOR, f"listen={host}:0")
            self.assertEqual(result.returncode, 1)
            self.assertIn("need a secret", result.stderr)
        port = self.listen("0.0.0.0", "secret-file=secret")
        self.check_refused(self.run_on("0.0.0.0", port), "not a loopback address")
        self.check_refused(self.run_on("127.0.0.1", port), "a secret is needed")
        self.check_refused(self.run_on("127.0.0.1", port, "wrong"), "the secret is wrong")
        self.check_served(self.run_on("127.0.0.1", port, "bare"))
        self.check_refused(self.run_on("127.0.0.1", self.listen("127.0.0.1"), "secret"), "the executor has none")

    def test_a_secret_admits_another_user_and_can_be_neither_seen_nor_replayed(self):
        port = self.relay("127.0.0.1", self.listen("127.0.0.1", "secret-file=secret"), STRANGER, STRANGER)
        self.check_served(self.run_on("127.0.0.1", port, "secret"))
        controllers, executors = map(bytes.fromhex, self.relaying.stdout.read().split(","))
        self.assertNotIn(SECRET, controllers + executors)

        connection, stream = self.connect(self.listen("127.0.0.1", "secret-file=secret"))
        read_frame(stream)
        connection.sendall(controllers[:64])
        self.assertIn(b"the secret is wrong", read_frame(stream)[1])

        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        options = ["--executor", f"tcp:{listener.getsockname()[1]}", "--executor-secret-file", "secret"]
        controller = self.start([JITNEY, "run", *options, self.program], stderr=subprocess.PIPE)
        self.enterContext(listener.accept()[0]).sendall(executors)
        self.assertIn("the executor does not have the secret", controller.stderr.read())

    def test_peers_that_stall_or_babble_hold_nobody_up(self):
        port = self.listen("127.0.0.1", "secret-file=secret")
        for sent in [b"", b"x", bytes(63), bytes(64), bytes(1000)] * 60:
            connection, stream = self.connect(port)
            read_frame(stream)
            connection.sendall(sent)
        socket.create_connection(("127.0.0.1", port)).close()
        self.check_served(self.run_on("127.0.0.1", port, "secret"))

    def test_the_program_does_not_inherit_the_secret(self):
        search = "cat /dev/stdin /proc/$PPID/environ /proc/$PPID/cmdline; env; ls -l /proc/$PPID/fd /proc/self/fd"
        source = f'int system(const char *); int main(void) {{ system("{search}"); return 42; }}'
        self.program = self.compile("search.c", source)
        for path in ["secret", "/dev/stdin"]:
            reader, writer = os.pipe()
            os.write(writer, SECRET if path != "secret" else b"")
            os.close(writer)
            with open("found", "w") as found, open(reader) as pipe:
                port = self.listen("127.0.0.1", f"secret-file={path}", stdin=pipe, stdout=found)
            self.check_served(self.run_on("127.0.0.1", port, "secret"))
            self.assertIn(b"listen=", Path("found").read_bytes())
            for trace in [SECRET, bytes(self.folder / "secret")]:
                self.assertNotIn(trace, Path("found").read_bytes())

    def test_a_secret_that_is_weak_or_exposed_is_refused(self):
        Path("wrong").write_text("short")
        Path("bare").chmod(0o640)
        for path, message in [("wrong", "16 bytes"), ("bare", "other users"), ("absent", "No such file")]:
            self.check_refused(self.run_on("127.0.0.1", self.listen("127.0.0.1"), path), message)
            result = attempt(EXECUTOR, "listen=0", f"secret-file={path}")
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr)


unittest.main()
