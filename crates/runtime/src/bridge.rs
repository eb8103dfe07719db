//! Running tokio futures for actors. tokio stays off the scheduler's own path.

use crate::{Actor, Cx, Error, Handle, Message, Result, panics};
use imbrex_team::Layout;
use std::sync::OnceLock;
use std::task::{Context, Poll};
use tokio::runtime::{Builder, Handle as TokioHandle, Runtime, RuntimeFlavor};
use tokio::task::JoinHandle;

/// The tokio runtime of this process's ranks.
pub(crate) struct Bridge {
    /// The one that the job was started in, if it has threads of its own to run on.
    surrounding: Option<TokioHandle>,
    /// Otherwise, one that is started on first use.
    own: OnceLock<std::io::Result<Runtime>>,
    layout: Layout,
}

impl Bridge {
    pub(crate) fn new(layout: &Layout) -> Self {
        let threaded = |handle: &TokioHandle| handle.runtime_flavor() == RuntimeFlavor::MultiThread;
        // Inside a task, the job blocks one of that runtime's threads, which may be its only one.
        let free = tokio::task::try_id().is_none();
        let surrounding = TokioHandle::try_current().ok().filter(|handle| free && threaded(handle));
        Self { surrounding, own: OnceLock::new(), layout: layout.clone() }
    }

    fn handle(&self) -> Result<&TokioHandle> {
        if let Some(handle) = &self.surrounding {
            return Ok(handle);
        }
        let own = self.own.get_or_init(|| {
            // A new thread would otherwise inherit the one core of the worker that starts it.
            let layout = self.layout.clone();
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(1).thread_name("imbrex-tokio").enable_all();
            builder.on_thread_start(move || layout.unpin()).build()
        });
        own.as_ref()
            .map(Runtime::handle)
            .map_err(|cause| Error::new(format!("cannot start tokio: {cause}")))
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if let Some(Ok(runtime)) = self.own.take() {
            // tokio forbids waiting for a runtime from inside another.
            match TokioHandle::try_current() {
                Ok(_) => runtime.shutdown_background(),
                Err(_) => runtime.shutdown_timeout(std::time::Duration::from_secs(1)),
            }
        }
    }
}

/// Turns a panic in `future` into an error, as for an actor's own code.
async fn caught<F: Future>(future: F) -> Result<F::Output> {
    let mut future = std::pin::pin!(future);
    let poll = |task: &mut Context| {
        let was_quiet = panics::set_quiet(true);
        let polled = panics::catch(|| Ok(future.as_mut().poll(task)));
        panics::set_quiet(was_quiet);
        polled.map_or_else(
            |error| Poll::Ready(Err(error.within("a tokio task"))),
            |poll| poll.map(Ok),
        )
    };
    std::future::poll_fn(poll).await
}

/// Cancels its task if the actor stops waiting for it.
struct Task<T>(JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<A: Actor> Cx<A> {
    fn bridge(&self) -> Result<&TokioHandle> {
        let bridge = self.host().charter.bridge.as_ref();
        bridge.ok_or_else(|| crate::outside::not_simulated("a tokio future"))?.handle()
    }

    /// Runs `future` on tokio and waits for it, while the worker runs other actors.
    ///
    /// Make tokio's timers and sockets inside it: `cx.tokio(async { sleep(time).await })`.
    pub async fn tokio<F>(&self, future: F) -> Result<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut task = Task(self.bridge()?.spawn(caught(future)));
        self.outside(&mut task.0).await.map_err(Error::new)?
    }

    /// Runs `future` on tokio, and has its output delivered to this actor as a call.
    pub fn tokio_then<M: Message>(&self, future: impl Future<Output = M> + Send + 'static)
    where
        A: Handle<M>,
    {
        self.host().note(self.bridge().map(|tokio| {
            let (sender, actor) = (self.sender(self.addr()), self.to_string());
            tokio.spawn(async move {
                // Either fails only if the job has ended, and then nobody is left to tell.
                let _ = match caught(future).await {
                    Ok(message) => sender.call(message),
                    Err(error) => sender.fail(error.within(format_args!("actor {actor}"))),
                };
            });
        }));
    }
}
