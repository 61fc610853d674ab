"""Stands in for a board: the generated C in a process, behind a line on which things can go wrong."""

import os
import selectors
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import aot
from tests.emit.c_programs import STRICT, tool

MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "{stem}.h"
{before}
static int uart_read(void) {{
    fflush(stdout);
    const int byte = getchar();
    if (byte == EOF) exit(0);
    return byte;
}}
static void uart_write(const uint8_t *bytes, size_t size) {{ fwrite(bytes, 1, size, stdout); }}
static uint32_t now = 0xFFFFF000u;
static uint32_t cycle_count(void) {{ return {clock}; }}
#include "{stem}.c"
int main(void) {{
    puts("Booting ~ } v1.0");
    {setup}
    for (;;) {name}_serve({arguments}uart_read, uart_write, cycle_count);
}}
""".replace("~ }", "~ }}")
WEIGHTS = """static uint64_t blob[1024];
    if (!fread(blob, 1, sizeof blob, fopen("{stem}.bin", "rb"))) return 1;"""


def firmware(folder, model, before="", flags=(), clock="now += 7", stem="model", **options):
    aot.compile(model, remote=True, **options).write(folder / f"{stem}.c")
    blob = options.get("weights_blob")
    parts = {"setup": WEIGHTS.format(stem=stem) if blob else "", "arguments": "blob, " if blob else ""}
    name = options.get("name", stem)
    (folder / "main.c").write_text(MAIN.format(before=before, clock=clock, stem=stem, name=name, **parts))
    tool(folder, "cc", *STRICT, *flags, "main.c", "-lm", "-o", "firmware")
    return folder / "firmware"


class Line:
    """Subclasses change what passes, or call `reset`, `hang_up` or `unplug`."""

    def __init__(self, program):
        self._program = program
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._server.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._server, selectors.EVENT_READ, self._accept)
        self._client = self._board = None
        self._is_open = True
        self.requests = 0
        self.reset()

    def to_board(self, data):
        return data

    def to_host(self, data):
        return data

    def reset(self):
        self._stop_board()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._board = subprocess.Popen([self._program], cwd=self._program.parent, bufsize=0, **pipes)
        self._selector.register(self._board.stdout, selectors.EVENT_READ, self._from_board)

    def hang_up(self):
        if self._client:
            self._selector.unregister(self._client)
            self._client.close()
            self._client = None

    def unplug(self):
        self._selector.unregister(self._server)
        self._server.close()
        self.hang_up()

    def send(self, data):
        if self._client:
            with suppress(OSError):
                self._client.sendall(data)

    @contextmanager
    def plugged_in(self):
        thread = threading.Thread(target=self._carry)
        thread.start()
        try:
            yield self.url
        finally:
            self._is_open = False
            thread.join()
            self.hang_up()
            self._server.close()
            self._stop_board()

    def _carry(self):
        while self._is_open:
            for key, _ in self._selector.select(0.01)[:1]:
                key.data()

    def _accept(self):
        self.hang_up()
        self._client, _ = self._server.accept()
        self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(self._client, selectors.EVENT_READ, self._from_host)

    def _from_host(self):
        data = b""
        with suppress(OSError):
            data = self._client.recv(4096)
        if not data:
            return self.hang_up()
        self.requests += 1
        data = self.to_board(data)
        return self._board.stdin.write(data)

    def _from_board(self):
        data = os.read(self._board.stdout.fileno(), 4096)
        if not data:  # it crashed, and its watchdog starts it again
            return self.reset()
        return self.send(self.to_host(data))

    def _stop_board(self):
        if self._board:
            self._selector.unregister(self._board.stdout)
            self._board.kill()
            self._board.communicate()
            self._board = None
