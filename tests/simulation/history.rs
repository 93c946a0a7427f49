//! What can happen to a cluster, as plain data. Any step can follow any other: one that does not
//! apply does nothing, so a history stays valid however it is shrunk.

use masterlb::model::{Mode, OnPortConflict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// Decides the network's delays, and the jitter of masterlb's retries.
    pub seed: u64,
    pub site: Site,
    pub flags: Flags,
    /// Each with the milliseconds that pass after it.
    pub steps: Vec<(Step, u32)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub layout: String,
    pub workers: u16,
    pub write_ms: u32,
    pub has_small_pages: bool,
    pub accepts_mixed_floating_ip: bool,
    /// The stock provider has left a Service in the first slot.
    pub has_stock_service: bool,
    /// The controllers run with `--leader-elect`.
    pub has_lease: bool,
    /// After each quiet period, the operator deletes what `OrphanedResource` names.
    pub has_tidy_operator: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flags {
    pub mode: Mode,
    pub on_port_conflict: OnPortConflict,
    pub api_floating_ip: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Now(Event),
    /// Trouble for some of the coming calls.
    Arm(Fault),
    /// The Kubernetes API is out of reach for so many seconds.
    Outage(u16),
    /// The Kubernetes API is out of the newest controller's reach for so many seconds.
    Partition(u16),
    /// The newest controller's cache stands still for so many seconds.
    Lag(u16),
    /// Azure's lists of one kind stand still for so many seconds.
    StaleLists(Collection, u16),
    ExpireTokens,
    Restart(Flags),
    /// A second controller runs for so many seconds.
    Twin(u16),
    Run(Command),
    /// The faults stop until all has converged.
    Settle,
}

/// What people and their other tools do. Services and machines go by their numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Apply(u8, Spec),
    Edit(u8, Edit),
    Delete(u8),
    /// With its finalizers struck out.
    ForceDelete(u8),
    /// The same, and at once it is back with a new UID.
    Restore(u8),
    /// Pauses the Service, or ends its pause.
    TogglePause(u8),
    Node(u8, NodeEvent),
    Azure(Meddling),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub kind: Kind,
    pub ports: Vec<Port>,
    pub traits: Vec<Trait>,
}

impl Spec {
    /// To change any of this is to ask for another address.
    pub fn choice_of_address(&self) -> (Kind, [bool; 3]) {
        let asks = [Trait::Internal, Trait::SharedAddress, Trait::DualStack];
        (self.kind, asks.map(|it| self.traits.contains(&it)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    OurClass,
    NoClass,
    Exposed,
    OtherClass,
    ClusterIp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Port {
    Web,
    OtherWeb,
    Dns,
    Api,
    Ssh,
    /// Azure rejects every load balancer with a rule for it.
    Rejected,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trait {
    Internal,
    /// Asks for the one public or private address that all such Services ask for.
    SharedAddress,
    Local,
    SourceRanges,
    NoFloatingIp,
    DualStack,
    Invalid,
    PrivateLink,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Edit {
    TogglePort(Port),
    ToggleTrait(Trait),
    Become(Kind),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum NodeEvent {
    Join,
    /// The Node goes, and its VM stays.
    Leave,
    Destroy,
    /// A new VM and NIC take the place of the old ones, under the same names.
    Replace,
    /// Its uniform scale set loses its last instance, with that Node.
    ScaleIn,
    /// That instance is back, in its model's pools. Its Node is yet to join.
    ScaleOut,
    ToggleExclusion,
    ToggleDrain,
    /// Azure rejects every write to its NIC.
    Break,
    /// For so many seconds.
    StopAgent(u16),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Meddling {
    /// Adds somebody's entry or tag, or takes it away again.
    ToggleRule,
    ToggleRuleOnOurPool,
    ToggleSecurityRule,
    ToggleTags(Collection),
    /// On every load balancer.
    TogglePause,
    DropOurRule,
    DropOurSecurityRule,
    /// The stock provider takes the masters out of its backend pool.
    Evict,
    /// Puts what the installer made back as the installer made it.
    Redeploy(Collection),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Collection {
    LoadBalancers,
    SecurityGroups,
    Nics,
    PublicIps,
}

impl Collection {
    pub fn name(self) -> &'static str {
        match self {
            Self::LoadBalancers => "loadBalancers",
            Self::SecurityGroups => "networkSecurityGroups",
            Self::Nics => "networkInterfaces",
            Self::PublicIps => "publicIPAddresses",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub on: Calls,
    pub skip: u8,
    pub times: u8,
    pub trouble: Trouble,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Calls {
    AzureWrites,
    AzureReads,
    /// The pages of a list after its first.
    LaterPages,
    Polls,
    KubernetesWrites,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Trouble {
    KillBefore,
    KillAfter,
    /// The call is handled, and the connection breaks.
    LoseAnswer,
    /// This happens just before the call arrives.
    Race(Event),
    Conflict,
    PreconditionFailed,
    /// With a `Retry-After`, or without.
    Throttled(Option<u32>),
    Retryable,
    Locked,
    ServerError,
    Hang,
    /// Carried out to its end, and answered with 504.
    GatewayTimeout,
    /// Arrives after its sender has given up on it.
    Late,
    HalfAnAnswer,
    FailedOperation,
    SupersededOperation,
    SlowOperation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    DryRun,
    EnableFloatingIp,
    DisableFloatingIp,
    /// As the manual says, the controller is stopped for these two.
    Release,
    Purge,
}

/// A safeguard of masterlb's that a test can switch off, to show that the checker would notice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Safeguard {
    /// Off, each update carries whatever etag is current when it arrives.
    Etags,
    /// Off, a Service is written whether or not it has changed since it was read.
    ResourceVersions,
    /// Off, a removal is confirmed by the cache.
    LiveConfirmation,
    /// Off, a list that breaks off counts as whole.
    WholeLists,
    /// Off, every master counts as ready for Floating IP.
    AgentReports,
}
