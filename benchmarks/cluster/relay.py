"""An Ethernet switch that holds each frame back, for a kernel without netem: SECONDS INTERFACE..."""

import select
import socket
import sys
import time
from collections import deque

# From linux/if_ether.h, if_packet.h, virtio_net.h and asm/socket.h.
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_VNET_HDR = 15
VNET_HEADER_BYTES = 10
SO_RCVBUFFORCE = 33


def open_port(interface: str) -> socket.socket:
    port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    # A veth leaves checksums and segmentation undone, which this header passes on.
    port.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 25)
    port.bind((interface, ETH_P_ALL))
    return port


def relay(ports: list[socket.socket], delay: float) -> None:
    port_of: dict[bytes, socket.socket] = {}
    held: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        patience = max(held[0][0] - time.monotonic(), 0) if held else None
        for port in select.select(ports, [], [], patience)[0]:
            frame, address = port.recvfrom(1 << 17)
            if address[2] == socket.PACKET_OUTGOING:
                continue
            destination = frame[VNET_HEADER_BYTES : VNET_HEADER_BYTES + 6]
            source = frame[VNET_HEADER_BYTES + 6 : VNET_HEADER_BYTES + 12]
            port_of[source] = port
            exits = [port_of[destination]] if destination in port_of else [other for other in ports if other != port]
            held.extend((time.monotonic() + delay, other, frame) for other in exits)
        while held and held[0][0] <= time.monotonic():
            _, port, frame = held.popleft()
            port.send(frame)


if __name__ == "__main__":
    opened = [open_port(interface) for interface in sys.argv[2:]]
    print("ready", flush=True)
    relay(opened, float(sys.argv[1]))
