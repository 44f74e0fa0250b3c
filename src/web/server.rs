//! Who is answered, and how many at once.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use hyper::{Method, StatusCode, header};
use openssl::ssl::SslAcceptor;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};
use url::form_urlencoded;

use super::{
    access::Access,
    blocks::CONTENT_POLICY,
    routes::{self, Reply},
};
use crate::{
    config::Config,
    extract::REREADING,
    store::{Database, Store, fleet::Fleet},
    sys::{
        http_server::{self, Request, Responder, Response},
        runtime, tls,
    },
};

const PORT: u16 = 9478;
/// The page is a guest on a busy host too.
const QUERIES_AT_ONCE: usize = 2;
/// For a turn, and then for the answer.
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// A page that updates itself says so, and shares one answer with all the others that ask meanwhile.
const TAKES_RECENT: &str = "max-age=1";
const RECENT_FOR: Duration = Duration::from_secs(1);

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<SslAcceptor>,
    site: Site,
}

struct Site {
    config: Config,
    is_fleet: bool,
    access: Access,
    turns: Arc<Semaphore>,
    tonight: Mutex<Option<Recent>>,
}

struct Recent {
    filters: Vec<(String, String)>,
    asked_at: Instant,
    reply: Reply,
}

impl Server {
    pub async fn bind(config: Config, is_fleet: bool) -> Result<Self> {
        let (settings, folder) = (&config.web, config.folder());
        let tls = match (&settings.certificate, &settings.key) {
            (Some(certificate), Some(key)) => Some(tls::acceptor(&folder.join(certificate), &folder.join(key))?),
            (None, None) => None,
            _ => bail!("under [web], `certificate` and `key` go together"),
        };
        let (address, is_secure) =
            (settings.listen.unwrap_or(([127, 0, 0, 1], PORT).into()), tls.is_some() || settings.behind_tls_proxy);
        ensure!(
            is_secure || address.ip().is_loopback(),
            "on {address} the token would travel unencrypted; under [web], set `certificate` and `key`, or `behind_tls_proxy`"
        );
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let access = Access::new(&config, address, is_secure)?;
        let site =
            Site { config, is_fleet, access, turns: Semaphore::new(QUERIES_AT_ONCE).into(), tonight: Mutex::default() };
        Ok(Self { listener, address, tls, site })
    }

    pub fn link(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let own = match self.address.ip().is_unspecified() {
            true => {
                format!("{scheme}://{}:{}/", rustix::system::uname().nodename().to_string_lossy(), self.address.port())
            }
            false => format!("{scheme}://{}/", self.address),
        };
        let base = self.site.config.web.public_url.as_ref().map_or(own, |url| url.0.to_string());
        format!(
            "{base}?token={}",
            form_urlencoded::byte_serialize(self.site.access.token.as_bytes()).collect::<String>()
        )
    }

    pub async fn serve(self) -> Result<()> {
        http_server::serve(self.listener, self.tls, self.site).await
    }
}

impl Responder for Site {
    const CONNECTIONS: usize = 512;

    async fn respond(self: Arc<Self>, request: Request, own: IpAddr) -> Response {
        let (path, headers) = (request.uri().path().to_owned(), request.headers());
        let mut pairs: Vec<(String, String)> =
            form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        let is_exchange = pairs.iter().any(|(key, value)| key == "token" && self.access.is_token(value));
        pairs.retain(|(key, _)| key != "token");
        let mut response = hyper::Response::builder()
            .header(header::CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", *CONTENT_POLICY))
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(header::REFERRER_POLICY, "no-referrer")
            .header(header::CACHE_CONTROL, "no-store");
        let reply = if !self.access.answers_to(headers, own) {
            Reply::plain(
                StatusCode::MISDIRECTED_REQUEST,
                "this server does not answer to that name; set `public_url` under [web]",
            )
        } else if is_exchange {
            response = response.header(header::SET_COOKIE, self.access.set_cookie());
            // With two slashes, a browser would take the path for another host.
            Reply::see(super::links::with(&format!("/{}", path.trim_start_matches(['/', '\\'])), &pairs))
        } else if !self.access.admits(headers) {
            response = response.header(header::WWW_AUTHENTICATE, "Bearer");
            routes::locked(&path)
        } else if ![Method::GET, Method::HEAD].contains(request.method()) {
            response = response.header(header::ALLOW, "GET, HEAD");
            Reply::refusal(&path, StatusCode::METHOD_NOT_ALLOWED, "it only reads")
        } else {
            let is_update = path == "/" && headers.get(header::CACHE_CONTROL).is_some_and(|it| it == TAKES_RECENT);
            let reply = if is_update { self.update(pairs).await } else { self.answer(path.clone(), pairs).await };
            reply.unwrap_or_else(|| Reply::refusal(&path, StatusCode::SERVICE_UNAVAILABLE, "it is too busy; try again"))
        };
        if let Some(location) = reply.location {
            response = response.header(header::LOCATION, location);
        }
        response
            .status(reply.status)
            .header(header::CONTENT_TYPE, reply.kind)
            .body(reply.body.into())
            .unwrap_or_default()
    }
}

impl Site {
    async fn update(self: Arc<Self>, filters: Vec<(String, String)>) -> Option<Reply> {
        let tonight = || self.tonight.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(recent) =
            tonight().as_ref().filter(|it| it.filters == filters && it.asked_at.elapsed() < RECENT_FOR)
        {
            return Some(recent.reply.clone());
        }
        let asked_at = Instant::now();
        let reply = Arc::clone(&self).answer("/".to_owned(), filters.clone()).await?;
        *tonight() = Some(Recent { filters, asked_at, reply: reply.clone() });
        Some(reply)
    }

    async fn answer(self: Arc<Self>, path: String, pairs: Vec<(String, String)>) -> Option<Reply> {
        let turn = timeout(QUERY_TIMEOUT, Arc::clone(&self.turns).acquire_owned()).await.ok()?.ok()?;
        let work = move || {
            // Both last as long as the work, even if the client has left.
            let (_turn, mut _deadline) = (turn, None);
            let mut open = || -> Result<Box<dyn Database>> {
                if self.is_fleet {
                    return Ok(Box::new(Fleet::connect(&self.config, REREADING)?));
                }
                let store = Store::open_to_read(&self.config.database()?)?;
                let interrupter = store.interrupter();
                _deadline = Some(runtime::Task::start(async move {
                    tokio::time::sleep(QUERY_TIMEOUT).await;
                    interrupter.interrupt();
                }));
                Ok(Box::new(store))
            };
            routes::answer(open(), &path, &pairs)
        };
        timeout(2 * QUERY_TIMEOUT, runtime::blocking(work)).await.ok()
    }
}
