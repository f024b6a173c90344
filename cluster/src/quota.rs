//! Client quotas: what is set, and the meters that turn a rate above its quota into a throttle time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::BrokerConfig;
use crate::system_time::coarse_monotonic_ms;
use crate::{BrokerId, Call, Client, Section};

pub const PRODUCER_BYTE_RATE: &str = "producer_byte_rate";
pub const CONSUMER_BYTE_RATE: &str = "consumer_byte_rate";
pub const REQUEST_PERCENTAGE: &str = "request_percentage";
pub const CONTROLLER_MUTATION_RATE: &str = "controller_mutation_rate";
pub const CONNECTION_CREATION_RATE: &str = "connection_creation_rate";
/// Meters that have gone quiet are swept out once there are this many, and then whenever their number has doubled.
const FIRST_SWEEP_AT: usize = 1024;

/// One part of the entity to which a quota applies.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum EntityName {
    #[default]
    Absent,
    /// Each user, client id or address that has no quota of its own.
    Default,
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: EntityName,
    pub client_id: EntityName,
    pub ip: EntityName,
}

pub type QuotaValues = BTreeMap<String, f64>;

/// Every quota of the cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(QuotaEntity, QuotaValues)>", into = "Vec<(QuotaEntity, QuotaValues)>")]
pub struct Quotas(pub BTreeMap<QuotaEntity, QuotaValues>);

impl Section for Quotas {
    const NAME: &str = "quotas";
}

impl From<Vec<(QuotaEntity, QuotaValues)>> for Quotas {
    fn from(list: Vec<(QuotaEntity, QuotaValues)>) -> Self {
        Self(list.into_iter().collect())
    }
}

impl From<Quotas> for Vec<(QuotaEntity, QuotaValues)> {
    fn from(quotas: Quotas) -> Self {
        quotas.0.into_iter().collect()
    }
}

impl Quotas {
    /// The most specific quota for this client, in Kafka's order, and the entity whose clients share it.
    fn find(&self, client: &Client, key: &str) -> Option<(f64, QuotaEntity)> {
        if client.is_internal {
            return None;
        }
        let user = EntityName::Named(client.principal.strip_prefix("User:").unwrap_or(&client.principal).into());
        let client_id = EntityName::Named(client.id.to_string());
        let choices = |own: &EntityName| {
            [(own.clone(), own.clone()), (EntityName::Default, own.clone()), (EntityName::Absent, EntityName::Absent)]
        };
        let entity = |user, client_id| QuotaEntity { user, client_id, ip: EntityName::Absent };
        for (user, metered_user) in choices(&user) {
            for (client_id, metered_client_id) in choices(&client_id) {
                if let Some(&bound) = self.0.get(&entity(user.clone(), client_id)).and_then(|values| values.get(key)) {
                    return Some((bound, entity(metered_user, metered_client_id)));
                }
            }
        }
        None
    }

    /// How many connections a second this address may open.
    fn connection_rate(&self, address: IpAddr) -> Option<f64> {
        let rate_of = |ip| self.0.get(&QuotaEntity { ip, ..QuotaEntity::default() })?.get(CONNECTION_CREATION_RATE);
        // An IPv6 address has many spellings.
        let is_own = |ip: &&EntityName| matches!(ip, EntityName::Named(name) if name.parse() == Ok(address));
        let of_addresses = self.0.keys().take_while(|entity| entity.client_id == EntityName::Absent);
        let own = of_addresses.map(|entity| &entity.ip).find(is_own);
        own.and_then(|ip| rate_of(ip.clone())).or_else(|| rate_of(EntityName::Default)).copied()
    }
}

/// The amount used in each recent window, with the millisecond at which it began.
type Samples = VecDeque<(i64, f64)>;

/// Each broker meters for itself, as in Kafka.
type MeterKey = (Option<BrokerId>, &'static str, QuotaEntity);

/// A quota that applies to a client, and the meter that the client shares with the others of its entity.
#[derive(Debug)]
struct Meter {
    key: &'static str,
    bound: f64,
    samples: Arc<Mutex<Samples>>,
}

/// The meters of one client under one state of the quotas.
#[derive(Debug)]
pub(crate) struct ClientMeters {
    quotas: Arc<Quotas>,
    meters: Vec<Meter>,
}

/// Keeps a client's meters between its requests, since finding them costs more than the rest of a small request.
#[derive(Debug, Default)]
pub struct MeterCache(Mutex<Option<Arc<ClientMeters>>>);

/// A client is copied in order to change its id or principal, so the copy has to find its own meters.
impl Clone for MeterCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl ClientMeters {
    fn get(&self, key: &str) -> Option<&Meter> {
        self.meters.iter().find(|meter| meter.key == key)
    }

    pub fn meters_time(&self) -> bool {
        self.get(REQUEST_PERCENTAGE).is_some()
    }
}

pub(crate) struct Meters {
    window_ms: i64,
    windows: i64,
    state: Mutex<MeterState>,
    /// How many seconds' worth of partition changes a client may make at once.
    mutation_burst_s: f64,
    /// For each client that changed partitions lately: when it last did, and how many seconds' worth it had then used.
    mutations: Mutex<HashMap<QuotaEntity, (Instant, f64)>>,
}

struct MeterState {
    meters: HashMap<MeterKey, Arc<Mutex<Samples>>>,
    sweep_at: usize,
}

impl Meters {
    pub fn new(config: &BrokerConfig) -> Self {
        Self {
            window_ms: i64::from(config.quota_window_size_seconds) * 1000,
            windows: config.quota_window_num.into(),
            state: Mutex::new(MeterState { meters: HashMap::new(), sweep_at: FIRST_SWEEP_AT }),
            mutation_burst_s: f64::from(config.controller_quota_window_num)
                * f64::from(config.controller_quota_window_size_seconds),
            mutations: Mutex::default(),
        }
    }

    /// A rate is taken over at least this long, so a client may begin with a burst.
    fn shortest_span_ms(&self) -> i64 {
        self.window_ms.saturating_mul((self.windows - 1).max(1))
    }

    fn is_recent(&self, &(began_ms, _): &(i64, f64), now_ms: i64) -> bool {
        now_ms - began_ms < self.window_ms.saturating_mul(self.windows)
    }

    fn samples_of(&self, key: MeterKey) -> Arc<Mutex<Samples>> {
        let mut state = self.state.lock();
        if state.meters.len() >= state.sweep_at {
            let now_ms = coarse_monotonic_ms();
            state.meters.retain(|_, samples| {
                let has_client = Arc::strong_count(samples) > 1;
                has_client || samples.lock().back().is_some_and(|last| self.is_recent(last, now_ms))
            });
            state.sweep_at = FIRST_SWEEP_AT.max(state.meters.len() * 2);
        }
        state.meters.entry(key).or_default().clone()
    }

    pub fn of_client(&self, quotas: Arc<Quotas>, client: &Client) -> Arc<ClientMeters> {
        let mut cached = client.meters.0.lock();
        if let Some(known) = &*cached
            && Arc::ptr_eq(&known.quotas, &quotas)
        {
            return known.clone();
        }
        let mut meters = Vec::new();
        for key in [PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE, REQUEST_PERCENTAGE] {
            if let Some((bound, entity)) = quotas.find(client, key) {
                meters.push(Meter { key, bound, samples: self.samples_of((client.broker, key, entity)) });
            }
        }
        cached.insert(Arc::new(ClientMeters { quotas, meters })).clone()
    }

    /// The most that one fetch may return. A larger one would be over the quota however long its client had waited.
    pub fn max_fetch_bytes(&self, client: &ClientMeters) -> usize {
        let meter = client.get(CONSUMER_BYTE_RATE);
        meter.map_or(usize::MAX, |meter| (meter.bound * self.shortest_span_ms() as f64 / 1000.0) as usize)
    }

    /// Counts `amount`, and returns the throttle time in milliseconds. A fetch or a connection that is throttled gets
    /// nothing, so it is not counted.
    pub fn record(&self, client: &ClientMeters, key: &'static str, amount: f64) -> u32 {
        let Some(Meter { bound, samples, .. }) = client.get(key) else { return 0 };
        let mut samples = samples.lock();
        let now_ms = coarse_monotonic_ms();
        while samples.pop_front_if(|first| !self.is_recent(first, now_ms)).is_some() {}

        let total = samples.iter().map(|&(_, used)| used).sum::<f64>() + amount;
        let elapsed_ms = samples.front().map_or(0, |&(began_ms, _)| now_ms - began_ms);
        let excess_ms = total / bound * 1000.0 - elapsed_ms.max(self.shortest_span_ms()) as f64;
        let throttle_ms = excess_ms.round() as u32;
        if throttle_ms == 0 || !matches!(key, CONSUMER_BYTE_RATE | CONNECTION_CREATION_RATE) {
            match samples.back_mut() {
                Some((began_ms, sum)) if now_ms - *began_ms < self.window_ms => *sum += amount,
                _ => samples.push_back((now_ms, amount)),
            }
        }
        // Kafka never holds a client back for more than one window on account of these.
        if matches!(key, REQUEST_PERCENTAGE | CONNECTION_CREATION_RATE) {
            throttle_ms.min(self.window_ms.try_into().unwrap_or(u32::MAX))
        } else {
            throttle_ms
        }
    }

    /// Counts a new connection (KIP-612), and returns the throttle time in milliseconds.
    pub fn record_connection(&self, quotas: Arc<Quotas>, broker: BrokerId, address: IpAddr) -> u32 {
        let Some(bound) = quotas.connection_rate(address) else { return 0 };
        let key = CONNECTION_CREATION_RATE;
        let entity = QuotaEntity { ip: EntityName::Named(address.to_string()), ..QuotaEntity::default() };
        let meter = Meter { key, bound, samples: self.samples_of((Some(broker), key, entity)) };
        self.record(&ClientMeters { quotas, meters: vec![meter] }, key, 1.0)
    }

    /// Counts the partitions that a call creates or deletes (KIP-599), and returns the throttle time in milliseconds.
    ///
    /// A topic is refused only if the quota was used up before it, and only if the client knows that error.
    pub fn record_mutations(&self, client: &ClientMeters, call: &mut Call) -> u32 {
        let Some((rate, entity)) = client.quotas.find(&call.client, CONTROLLER_MUTATION_RATE) else { return 0 };
        let now = Instant::now();
        let still_used = |&(at, used_s): &(Instant, f64)| (used_s - now.duration_since(at).as_secs_f64()).max(0.0);
        let mut clients = self.mutations.lock();
        clients.retain(|_, usage| still_used(usage) > 0.0);
        let mut used_s = clients.get(&entity).map_or(0.0, still_used);
        let knows_refusal = call.details.knows_quota_refusal;
        let mut is_throttled = !knows_refusal;
        for topic in call.allowed().filter(|topic| topic.mutations > 0) {
            if knows_refusal && used_s > self.mutation_burst_s {
                topic.refusal = Some(ResponseError::ThrottlingQuotaExceeded);
                is_throttled = true;
            } else {
                used_s += f64::from(topic.mutations) / rate;
            }
        }
        clients.insert(entity, (now, used_s));
        if is_throttled { ((used_s - self.mutation_burst_s) * 1000.0).round() as u32 } else { 0 }
    }
}
