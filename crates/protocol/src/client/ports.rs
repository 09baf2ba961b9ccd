//! A guest's ports: which of them listen, and a tunnel to one.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use tokio_util::task::AbortOnDropHandle;

use super::{Agent, Error, Reply, full, parse, within};
use crate::{HEARTBEAT, TOKEN_HEADER, TUNNEL_PROTOCOL, limits};

/// Left alone, the kernel would grow each buffer of a stalled tunnel to megabytes.
const SOCKET_BUFFER_BYTES: usize = 128 << 10;

/// The bytes of one TCP connection to a guest's port. Shutting it down closes only the sending half.
pub type Tunnel = TokioIo<Upgraded>;

impl Agent {
    /// The ports on which the learner's programs listen, in order. An agent without [`PORTS`](crate::capability::PORTS)
    /// refuses with 404.
    pub async fn ports(&self) -> Result<Vec<u16>, Error> {
        let mut ports: Vec<u16> = parse(&self.get("/v1/ports", Duration::ZERO).await?)?;
        ports.truncate(limits::LISTENING_PORTS);
        Ok(ports)
    }

    /// Connects to `port` on the guest's loopback.
    ///
    /// | Refused with | If |
    /// |---|---|
    /// | 404 | The agent lacks [`PORTS`](crate::capability::PORTS) |
    /// | 409 | The port is the agent's own |
    /// | 429 | The guest has [`limits::TUNNELS`] already |
    /// | 502 | Nothing listens there |
    /// | 504 | The port does not answer |
    pub async fn connect_to(&self, port: u16) -> Result<Tunnel, Error> {
        let request = Request::get(format!("/v1/ports/{port}/tunnel"))
            .header(header::HOST, self.address.to_string())
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, TUNNEL_PROTOCOL)
            .header(TOKEN_HEADER, &*self.token)
            .body(full(Bytes::new()))
            .map_err(Error::unreachable)?;
        within(self.patience, async {
            let stream = self.connect().await?;
            configure(SockRef::from(&stream)).map_err(Error::unreachable)?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
                .await
                .map_err(Error::unreachable)?;
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
            let response = sender.send_request(request).await.map_err(Error::unreachable)?;
            let status = response.status();
            if status != StatusCode::SWITCHING_PROTOCOLS {
                let reply = Reply {
                    headers: http::HeaderMap::new(),
                    body: response.into_body(),
                    received: 0,
                    _connection,
                };
                return Err(Error::refused(status, &reply.collect().await?));
            }
            hyper::upgrade::on(response).await.map(TokioIo::new).map_err(Error::unreachable)
        })
        .await
    }
}

fn configure(socket: SockRef) -> std::io::Result<()> {
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    // A machine that is switched off sends no word of it to a quiet connection.
    let keepalive = TcpKeepalive::new().with_time(HEARTBEAT).with_interval(HEARTBEAT).with_retries(3);
    socket.set_tcp_keepalive(&keepalive)
}
