"""A small MDSip server on loopback, which serves arrays by expression."""

import contextlib
import ctypes
import socketserver
import threading

import numpy as np
from mdsthin import exceptions
from mdsthin.message import Message, MsgHdr

_SUCCESS = 1


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        header = MsgHdr.from_buffer_copy(self.rfile.read(ctypes.sizeof(MsgHdr)))
        self.rfile.read(header.msglen - ctypes.sizeof(MsgHdr))  # The user name.
        header.status = _SUCCESS
        self.wfile.write(bytes(header))
        nodes = None
        while message := self._read_message():
            expression, *arguments = [
                message[1],
                *(self._read_message()[1] for _ in range(message[0].nargs - 1)),
            ]
            self.server.expressions.append(expression)
            if expression == "TreeOpen($,$)":
                nodes = self.server.shots.get((arguments[0].upper(), int(arguments[1])))
                self._write_message(np.int32(exceptions.TreeFOPENR.status if nodes is None else _SUCCESS))
            elif expression not in nodes:
                self._write_message("error", exceptions.TreeNNF.status)
            elif nodes[expression] is None:
                self._write_message("error", exceptions.TreeNODATA.status)
            elif nodes[expression] is ConnectionError:
                return
            else:
                self._write_message(nodes[expression])

    def _read_message(self):
        if not (header_bytes := self.rfile.read(ctypes.sizeof(MsgHdr))):
            return None
        header = Message.from_buffer_copy(header_bytes)
        return header, header.unpack_data(
            bytearray(self.rfile.read(header.msglen - len(header_bytes)))
        ).data()

    def _write_message(self, value, status=_SUCCESS):
        message = Message(value)
        if isinstance(value, np.ndarray):
            # The protocol lists the fastest axis first.
            message.buffer = np.ascontiguousarray(value).tobytes()
            message.dims[: value.ndim] = value.shape[::-1]
        message.status = status
        self.wfile.write(message.pack())


@contextlib.contextmanager
def run_mdsplus_server(shots):
    """`shots` maps (tree, shot) to {expression: value}. None is an empty node, and ConnectionError disconnects."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.shots, server.expressions, server.daemon_threads = shots, [], True
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
