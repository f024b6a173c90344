//! The one way in which a Kafka request is served, whatever its API.

use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError;
use lowmark_cluster::Call;

use super::{Answer, Api, Context, Declaration, Exchange, Listed, Parts, Report};
use crate::connection::{Closed, Reply};

/// What a handler returns. Most return their response itself, which counts as `Now`.
pub(crate) enum Handled<T> {
    Now(T),
    /// The request is applied. Its response waits for the disk, and the connection takes the next request meanwhile.
    Later(BoxFuture<'static, T>),
}

impl<T> From<T> for Handled<T> {
    fn from(response: T) -> Self {
        Self::Now(response)
    }
}

pub(super) async fn serve<R: Listed>(mut cx: Context<'_>, body: Bytes) -> Result<Answer, Closed> {
    let version = cx.version;
    cx.call.bytes = body.len();
    let mut request = cx.read_request::<R>(body).map_err(|error| {
        let (api, client) = (cx.call.api.name, &cx.call.client.id);
        Closed::Refused(format!("malformed {api} v{version} request from client {client:?}: {error}"))
    })?;
    let server = cx.server;
    if cx.parses_as_kafka() {
        if let Some(part) = request.unreadable_part() {
            return Err(Closed::Refused(format!("its {} request has {part}", cx.call.api.name)));
        }
        request.drop_repeats();
    }
    cx.call.refusal = request.widen(&mut cx).err();
    request.declare(&mut Declaration { cluster: &server.cluster, call: &mut cx.call, version });
    cx.charge_memory()?;
    cx.before().await?;

    // The handler takes the request, so a copy is kept wherever a refusal may have to be built from it.
    let is_refused = cx.call.any_refusal().is_some();
    let original = (is_refused || cx.call.effects.met_rules).then(|| Box::new(request.clone()));
    let handled = match keep_allowed(&mut request, &cx.call) {
        Ok(()) => {
            cx.call.was_handled = true;
            let mut busy = cx.has_quotas().then_some(Duration::ZERO);
            let handled = timed(request.handle(&mut cx), &mut busy).await.into();
            if let Some(busy) = busy {
                cx.count_time(busy);
            }
            handled
        }
        Err(error) => {
            cx.call.refusal = Some(error);
            Handled::Now(request.refuse(version, error))
        }
    };
    let exchange = cx.into_exchange();
    Ok(match handled {
        Handled::Now(response) => Answer::Now(reply(exchange, original, response).await?),
        Handled::Later(response) => {
            Answer::Later(Box::pin(async move { reply(exchange, original, response.await).await }))
        }
    })
}

/// Adds the time for which `work` runs, and does not wait, to `busy` if that is set.
async fn timed<T>(work: impl Future<Output = T>, busy: &mut Option<Duration>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| {
        let Some(busy) = busy.as_mut() else { return work.as_mut().poll(context) };
        let began = Instant::now();
        let progress = work.as_mut().poll(context);
        *busy += began.elapsed();
        progress
    })
    .await
}

/// Takes the refused resources out of `request`, or gives the error that refuses all of it.
fn keep_allowed<R: Api>(request: &mut R, call: &Call) -> Result<(), ResponseError> {
    let Some(error) = call.any_refusal() else { return Ok(()) };
    let mut parts = Parts::new(&call.resources);
    if call.refusal.is_none() && request.split(|key| parts.refusal(key).is_none()) { Ok(()) } else { Err(error) }
}

/// Makes `response` carry every refusal in `call`.
fn add_refusals<R: Api>(original: &R, response: &mut R::Response, call: &Call, version: i16) {
    if let Some(error) = call.refusal {
        *response = original.clone().refuse(version, error);
        return;
    }
    let mut errors: Vec<_> = call.resources.iter().filter_map(|resource| resource.refusal).collect();
    errors.sort_by_key(ResponseError::code);
    errors.dedup();
    let mut parts = Parts::new(&call.resources);
    for error in errors {
        let mut refused = original.clone();
        if !refused.split(|key| parts.refusal(key) == Some(error)) {
            *response = refused.refuse(version, error);
            return;
        }
        R::merge(response, refused.refuse_part(version, error), &mut parts);
    }
}

fn count_refusals(call: &Call) -> usize {
    usize::from(call.refusal.is_some()) + call.resources.iter().filter(|resource| resource.refusal.is_some()).count()
}

async fn reply<R: Listed>(
    mut exchange: Exchange,
    original: Option<Box<R>>,
    mut response: R::Response,
) -> Result<Reply, Closed> {
    let version = exchange.version;
    if let Some(original) = &original
        && exchange.call.was_handled
    {
        add_refusals(&**original, &mut response, &exchange.call, version);
    }
    Report::fill(&mut exchange.call, |report| R::report(&response, report));

    let refusals = count_refusals(&exchange.call);
    exchange.after().await?;
    if let Some(original) = &original
        && count_refusals(&exchange.call) > refusals
    {
        add_refusals(&**original, &mut response, &exchange.call, version);
        Report::fill(&mut exchange.call, |report| R::report(&response, report));
    }
    R::set_throttle(&mut response, exchange.call.effects.throttle_ms.try_into().unwrap_or(i32::MAX));
    R::finish(&mut response, &mut exchange);
    R::write_reply(&exchange, &response)
}
