//! The host's IPv4 addresses, and ours among them on loopback.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL};
use netlink_packet_route::address::{AddressAttribute, AddressMessage, AddressScope};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::protocols::NETLINK_ROUTE;

use super::decide::Holder;
use super::{Outcome, netlink};

const LABEL: &str = "lo:masterlb";
/// The same in every network namespace.
const LOOPBACK_INDEX: u32 = 1;

pub fn list() -> Outcome<BTreeMap<Ipv4Addr, Holder>> {
    let mut request = AddressMessage::default();
    request.header.family = AddressFamily::Inet;
    let action = "list the host's addresses";
    let answers = send(action, Message::GetAddress(request), NLM_F_DUMP)?;
    let mut found: Vec<_> = answers.iter().filter_map(holder).collect();
    // An address can be there twice. The last wins, and ours sorts last.
    found.sort();
    Ok(found.into_iter().collect())
}

pub fn add(address: Ipv4Addr) -> Outcome {
    let (action, flags) = (format!("add {address} to lo"), NLM_F_CREATE | NLM_F_EXCL);
    send(&action, Message::NewAddress(ours(address)), flags).map(drop)
}

/// The kernel matches the label too, so this cannot remove somebody else's.
pub fn remove(address: Ipv4Addr) -> Outcome {
    let action = format!("remove {address} from lo");
    send(&action, Message::DelAddress(ours(address)), 0).map(drop)
}

fn ours(address: Ipv4Addr) -> AddressMessage {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.index = LOOPBACK_INDEX;
    // A shorter prefix on loopback would capture the neighbours as well.
    message.header.prefix_len = 32;
    // With a wider scope it could be picked as the source of traffic that leaves the host.
    message.header.scope = AddressScope::Host;
    message.attributes = vec![
        AddressAttribute::Local(address.into()),
        AddressAttribute::Label(LABEL.into()),
    ];
    message
}

fn holder(answer: &Message) -> Option<(Ipv4Addr, Holder)> {
    let Message::NewAddress(AddressMessage {
        header, attributes, ..
    }) = answer
    else {
        return None;
    };
    let address = attributes.iter().find_map(|attribute| match attribute {
        AddressAttribute::Local(IpAddr::V4(address)) => Some(*address),
        _ => None,
    })?;
    let holder = match header.index {
        LOOPBACK_INDEX if attributes.contains(&AddressAttribute::Label(LABEL.into())) => Holder::Us,
        LOOPBACK_INDEX => Holder::Other,
        _ => Holder::Host,
    };
    Some((address, holder))
}

fn send(action: &str, request: Message, flags: u16) -> Outcome<Vec<Message>> {
    netlink::exchange(NETLINK_ROUTE, [(request, flags)])
        .map_err(|error| netlink::explain(action, &error))
}
