//! Serves an address's other ports from the API server's, in an nftables table for that address.
//!
//! Once a frontend address is local, the master's own clients no longer pass the load balancer,
//! which used to translate the port for them. Each rule reads, in `nft`'s words:
//! `ip daddr ADDRESS tcp dport FROM fib daddr type local dnat to :TO`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::{fs, io};

use netlink_packet_core::{DefaultNla, NLM_F_APPEND, NLM_F_CREATE, NLM_F_DUMP};
use netlink_packet_netfilter::nftables::{
    ChainAttribute, ChainMessage, Cmp, DataAttribute, Expressions, Hook, HookNumber, Immediate,
    InetHookNumber, Meta, MetaKey, NfTablesMessage as Message, Operator, Payload, Register,
    RuleAttribute, RuleMessage, TableAttribute, TableMessage,
};
use netlink_packet_netfilter::none::ControlMessage;
use netlink_packet_netfilter::{
    NetfilterHeader, NetfilterMessage, NetfilterMessageInner, NetfilterProtoFamily,
};
use netlink_sys::protocols::NETLINK_NETFILTER;

use super::{Outcome, netlink};

/// Packets from the load balancer and from pods pass the first; the host's own, the second.
const CHAINS: [(&str, InetHookNumber); 2] = [
    ("prerouting", InetHookNumber::PreRouting),
    ("output", InetHookNumber::LocalOut),
];
/// Just ahead of iptables' NAT, and so of kube-proxy.
const PRIORITY: i32 = -110;
/// Before this, a NAT chain in nftables silences those in iptables, kube-proxy's among them.
const OLDEST_KERNEL: (u32, u32) = (4, 18);

// From the kernel's headers.
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const IPPROTO_TCP: u8 = 6;
const RTN_LOCAL: u32 = 2;
const REGISTER_1: u32 = 1;
const FIB_DREG: (u16, u32) = (1, REGISTER_1);
const FIB_RESULT_ADDRTYPE: (u16, u32) = (2, 3);
const FIB_FLAGS_DADDR: (u16, u32) = (3, 2);
const NAT_TYPE_DNAT: (u16, u32) = (1, 1);
const NAT_FAMILY_IPV4: (u16, u32) = (2, 2);
const NAT_REG_PROTO_MIN: (u16, u32) = (5, REGISTER_1);

/// Makes the table hold just `forwards`, from port to port, in one transaction. With none, there
/// is no table, and the kernel need not have nftables.
pub fn set(address: Ipv4Addr, forwards: &BTreeMap<u16, u16>) -> Outcome {
    let table = format!("masterlb_{address}").replace('.', "_");
    let wanted =
        (CHAINS.iter()).flat_map(|_| forwards.iter().map(|(&from, &to)| comment(from, to)));
    if comments(&table).unwrap_or_default() == Vec::from_iter(wanted) {
        return Ok(());
    }
    let action = format!("forward ports of {address} in the nftables table {table}");
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    if !shares_nat(&release) {
        let (major, minor) = OLDEST_KERNEL;
        return Err(format!(
            "cannot {action}: that takes Linux {major}.{minor} or later, and this is {:?}",
            release.trim()
        ));
    }
    let named = || TableMessage {
        attributes: vec![TableAttribute::Name(table.clone())],
    };
    // Deleting a table that is not there would fail the transaction.
    let mut batch = vec![Message::NewTable(named()), Message::DeleteTable(named())];
    if !forwards.is_empty() {
        batch.push(Message::NewTable(named()));
        for (name, hook) in CHAINS {
            batch.push(chain(&table, name, hook));
            let rule = |(&from, &to)| rule(&table, name, address, from, to);
            batch.extend(forwards.iter().map(rule));
        }
    }
    commit(batch).map_err(|error| netlink::explain(&action, &error))
}

fn shares_nat(kernel_release: &str) -> bool {
    let mut numbers = kernel_release.split(['.', '-']).map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) >= OLDEST_KERNEL)
}

/// The rules are known by these, as the kernel does not give expressions back as it got them.
fn comments(table: &str) -> io::Result<Vec<RuleAttribute>> {
    let attributes = vec![RuleAttribute::Table(table.into())];
    let request = in_ipv4(Message::GetRule(RuleMessage { attributes }));
    let answers = netlink::exchange(NETLINK_NETFILTER, [(request, NLM_F_DUMP)])?;
    let attributes = answers.into_iter().flat_map(|answer| match answer.inner {
        NetfilterMessageInner::NfTables(Message::NewRule(rule)) => rule.attributes,
        _ => Vec::new(),
    });
    let is_comment = |attribute: &_| matches!(attribute, RuleAttribute::UserData(_));
    Ok(attributes.filter(is_comment).collect())
}

/// In the form that `nft` shows: type 0, length, text.
fn comment(from: u16, to: u16) -> RuleAttribute {
    let text = format!("{from} to {to}\0");
    RuleAttribute::UserData([&[0, text.len() as u8], text.as_bytes()].concat())
}

fn chain(table: &str, name: &str, hook: InetHookNumber) -> Message {
    let attributes = vec![
        ChainAttribute::Table(table.into()),
        ChainAttribute::Name(name.into()),
        ChainAttribute::Type("nat".into()),
        ChainAttribute::Hook(vec![
            Hook::Number(HookNumber::Inet(hook)),
            Hook::Priority(PRIORITY.cast_unsigned()),
        ]),
    ];
    Message::NewChain(ChainMessage { attributes })
}

fn rule(table: &str, chain: &str, address: Ipv4Addr, from: u16, to: u16) -> Message {
    let expressions = [
        load(NETWORK_HEADER, 16, 4),
        equals(&address.octets()),
        Expressions::Meta(vec![
            Meta::Key(MetaKey::L4Proto),
            Meta::DestinationRegister(Register::Reg1),
        ]),
        equals(&[IPPROTO_TCP]),
        load(TRANSPORT_HEADER, 2, 2),
        equals(&from.to_be_bytes()),
        // While the address is not local, packets go to the load balancer and must keep their port.
        other("fib", [FIB_DREG, FIB_RESULT_ADDRTYPE, FIB_FLAGS_DADDR]),
        equals(&RTN_LOCAL.to_ne_bytes()),
        Expressions::Immediate(vec![
            Immediate::DestinationRegister(Register::Reg1),
            Immediate::Data(DataAttribute::Value(to.to_be_bytes().into())),
        ]),
        other("nat", [NAT_TYPE_DNAT, NAT_FAMILY_IPV4, NAT_REG_PROTO_MIN]),
    ];
    let attributes = vec![
        RuleAttribute::Table(table.into()),
        RuleAttribute::Chain(chain.into()),
        RuleAttribute::Expressions(expressions.map(Into::into).into()),
        comment(from, to),
    ];
    Message::NewRule(RuleMessage { attributes })
}

fn load(header: u32, offset: u32, length: u32) -> Expressions {
    Expressions::Payload(vec![
        Payload::DestinationRegister(Register::Reg1),
        Payload::Base(header),
        Payload::Offset(offset),
        Payload::Len(length),
    ])
}

fn equals(value: &[u8]) -> Expressions {
    Expressions::Cmp(vec![
        Cmp::SourceRegister(Register::Reg1),
        Cmp::Op(Operator::Equal),
        Cmp::Data(DataAttribute::Value(value.into())),
    ])
}

/// An expression that the crate has no type for.
fn other(name: &str, attributes: [(u16, u32); 3]) -> Expressions {
    let encode = |(kind, value): (u16, u32)| DefaultNla::new(kind, value.to_be_bytes().into());
    Expressions::Other {
        expression_type: name.into(),
        attributes: attributes.map(encode).into(),
    }
}

fn commit(batch: Vec<Message>) -> io::Result<()> {
    let mark = |mark: ControlMessage| {
        let header = NetfilterHeader::new(NetfilterProtoFamily::Unspec, 0, NFNL_SUBSYS_NFTABLES);
        (NetfilterMessage::new(header, mark), 0)
    };
    let mut requests = vec![mark(ControlMessage::BatchBegin)];
    requests.extend(batch.into_iter().map(|message| match message {
        Message::DeleteTable(_) => (in_ipv4(message), 0),
        _ => (in_ipv4(message), NLM_F_CREATE | NLM_F_APPEND),
    }));
    requests.push(mark(ControlMessage::BatchEnd));
    netlink::exchange(NETLINK_NETFILTER, requests).map(drop)
}

fn in_ipv4(message: Message) -> NetfilterMessage {
    let header = NetfilterHeader::new(NetfilterProtoFamily::IPv4, 0, 0);
    NetfilterMessage::new(header, message)
}

#[cfg(test)]
mod tests {
    use super::shares_nat;

    #[test]
    fn kernels_on_which_our_table_would_silence_kube_proxy_are_told_apart() {
        for old in ["4.15.0-1113-azure", "3.10.0-1160.el7.x86_64", "4.9", ""] {
            assert!(!shares_nat(old), "{old}");
        }
        for new in ["4.18.0-553.el8.x86_64", "5.4.0-1109-azure\n", "6.1-rc1"] {
            assert!(shares_nat(new), "{new}");
        }
    }
}
