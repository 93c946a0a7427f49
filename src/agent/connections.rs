//! Resets the TCP connections of an address that is going. Without the address the host cannot
//! answer their packets, not even with a reset, and their clients would hang.

use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_packet_sock_diag::{
    AF_INET, AF_INET6, IPPROTO_TCP, SockDiagDestroy, SockDiagMessage as Message,
};
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

use super::netlink;

const CONNECTED: StateFlags = StateFlags::all()
    .difference(StateFlags::LISTEN)
    .difference(StateFlags::CLOSE)
    .difference(StateFlags::TIME_WAIT);

/// On every port, so the forwarded ones too. A failure is only logged: the address must still go.
pub fn reset(address: Ipv4Addr) {
    match destroy_all(address) {
        Ok(0) => {}
        Ok(count) => tracing::info!("reset the connections at {address}: {count}"),
        Err(error) => tracing::warn!(
            "cannot reset the connections at {address}, so their clients may hang until they time \
             out: {error}. It takes NET_ADMIN, and a kernel with CONFIG_INET_DIAG_DESTROY"
        ),
    }
}

fn destroy_all(address: Ipv4Addr) -> io::Result<usize> {
    let mut sockets = list(SocketId::new_v4())?;
    sockets.extend(list(SocketId::new_v6())?);
    sockets.retain(|socket| is_at(socket, address));
    let count = sockets.len();
    sockets.into_iter().try_for_each(destroy)?;
    Ok(count)
}

/// A server that listens on every address has IPv6 sockets, with IPv4 addresses mapped into them.
fn is_at(socket: &SocketId, address: Ipv4Addr) -> bool {
    socket.source_address.to_canonical() == address
}

fn list(wildcard: SocketId) -> io::Result<Vec<SocketId>> {
    let answers = netlink::exchange(NETLINK_SOCK_DIAG, [(request(wildcard), NLM_F_DUMP)])?;
    let sockets = answers.into_iter().filter_map(|answer| match answer {
        Message::InetResponse(response) => Some(response.header.socket_id),
        _ => None,
    });
    Ok(sockets.collect())
}

/// If the socket has closed meanwhile, its cookie keeps the kernel from taking the listener instead.
fn destroy(socket: SocketId) -> io::Result<()> {
    let order = SockDiagDestroy::new(request(socket));
    match netlink::exchange(NETLINK_SOCK_DIAG, [(order, 0)]) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.map(drop),
    }
}

fn request(socket_id: SocketId) -> Message {
    let is_ipv4 = socket_id.source_address.is_ipv4();
    Message::InetRequest(InetRequest {
        family: if is_ipv4 { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: CONNECTED,
        socket_id,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_local_end_counts_whether_it_is_plain_or_mapped() {
        let address = Ipv4Addr::new(203, 0, 113, 7);
        let socket = |local: &str| SocketId {
            source_address: local.parse().unwrap(),
            destination_address: address.into(),
            ..SocketId::new_v4()
        };
        for local in ["203.0.113.7", "::ffff:203.0.113.7"] {
            assert!(is_at(&socket(local), address), "{local}");
        }
        for local in ["10.0.0.4", "::ffff:10.0.0.4", "::203.0.113.7", "::"] {
            assert!(!is_at(&socket(local), address), "{local}");
        }
    }
}
