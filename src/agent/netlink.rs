//! One exchange with the kernel, which has queued its answers by the time that a send returns.

use std::io;

use netlink_packet_core::{
    NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NetlinkSerializable,
};
use netlink_sys::{Socket, SocketAddr};

/// Sends `requests`, each with its flags, in one datagram. Fails with the first that was refused.
pub fn exchange<M: NetlinkSerializable + NetlinkDeserializable>(
    protocol: isize,
    requests: impl IntoIterator<Item = (M, u16)>,
) -> io::Result<Vec<M>> {
    let socket = Socket::new(protocol)?;
    socket.set_non_blocking(true)?;
    let datagram: Vec<u8> = requests.into_iter().flat_map(encode).collect();
    socket.send_to(&datagram, &SocketAddr::new(0, 0), 0)?;
    let mut answers = Vec::new();
    loop {
        match socket.recv_from_full() {
            Ok((datagram, _)) => decode(&datagram, &mut answers)?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(answers),
            Err(error) => return Err(error),
        }
    }
}

pub fn explain(action: &str, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => ". Run the agent as root with the capability NET_ADMIN",
        _ => "",
    };
    format!("cannot {action}: {error}{remedy}")
}

fn encode<M: NetlinkSerializable>((request, flags): (M, u16)) -> Vec<u8> {
    let payload = NetlinkPayload::InnerMessage(request);
    let mut message = NetlinkMessage::new(NetlinkHeader::default(), payload);
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

fn decode<M: NetlinkDeserializable>(mut datagram: &[u8], answers: &mut Vec<M>) -> io::Result<()> {
    while !datagram.is_empty() {
        let message = NetlinkMessage::deserialize(datagram).map_err(io::Error::other)?;
        let length = message.header.length.next_multiple_of(4) as usize;
        datagram = datagram.get(length..).unwrap_or_default();
        match message.payload {
            NetlinkPayload::InnerMessage(answer) => answers.push(answer),
            NetlinkPayload::Error(error) if error.code.is_some() => return Err(error.to_io()),
            NetlinkPayload::Done(dump) if dump.code < 0 => {
                return Err(io::Error::from_raw_os_error(-dump.code));
            }
            _ => {}
        }
    }
    Ok(())
}
