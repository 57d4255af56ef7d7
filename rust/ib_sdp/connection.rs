// SPDX-License-Identifier: GPL-2.0

//! A connection: its stream, the contexts that run it, and its end.

mod handshake;
mod receive;
mod send;
mod transfer;

use crate::{
    options::Options,
    sizes::{Allowance, Sizes},
    stack::Stack,
    stream::{Inbox, Phase, Stream},
};
use handshake::Handshake;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, ArcBorrow, Mutex,
    },
    time::NSEC_PER_SEC,
};
use kext::{
    new_bh_work, new_runner, new_work, AtomicCpu, Bh, BhGuard, BhLockGuard, BhWork, BhWorkHandler,
    Cpu, Runner, Timer, TimerHandler, Work, WorkHandler,
};
use sock::{Address, Socket};

/// The one note that can be left at the stream: a softirq is to poll, and to send what it can.
const UNFINISHED: u32 = 1;

/// The timer that ends a pause in which small writes gather, and the nanoseconds of that pause.
const PACER: u32 = 1;
const PAUSE: u64 = 250_000;

/// The two addresses. IPv4 ones are never in IPv6 form.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub(crate) local: Address,
    pub(crate) peer: Address,
}

#[pin_data]
pub(crate) struct Connection {
    pub(crate) id: u64,
    pub(crate) sizes: Sizes,
    _memory: Allowance,
    stack: Arc<Stack>,
    #[pin]
    stream: Runner<Stream>,
    #[pin]
    handshake: Mutex<Handshake>,
    /// Held while bytes are copied out, and never while waiting for them.
    #[pin]
    reader: Mutex<Inbox>,
    /// Held while bytes are copied in, and never while waiting for room.
    #[pin]
    writer: Mutex<()>,
    /// The CPU on which bytes were last copied in.
    sender: AtomicCpu,
    /// Whether whole messages are waiting to be sent.
    has_backlog: Atomic<bool>,
    #[pin]
    completions: BhWork<Self>,
    #[pin]
    tidying: Work<Self>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    pacer: Timer<Self, PACER>,
}

impl Connection {
    pub(crate) fn new(
        stack: Arc<Stack>,
        ends: Ends,
        socket: &sock::Options,
        options: Options,
    ) -> Result<Arc<Self>> {
        let sizes = Sizes::new(socket);
        let memory = Allowance::take(&sizes)?;
        let stream = Stream::new(ends, &sizes, options)?;
        let reader = Inbox::new(sizes.receives)?;
        let this = pin_init!(Self {
            id: stack.new_id(),
            sizes,
            _memory: memory,
            stack,
            stream <- new_runner!(stream),
            handshake <- new_mutex!(Handshake::default()),
            reader <- new_mutex!(reader),
            writer <- new_mutex!(()),
            sender: AtomicCpu::new(Cpu::current(&BhGuard::new())),
            has_backlog: Atomic::new(false),
            completions <- new_bh_work!(),
            tidying <- new_work!(),
            timer <- Timer::new(),
            pacer <- Timer::new(),
        });
        Arc::pin_init(this, GFP_KERNEL_ACCOUNT)
    }

    /// Runs `act` on the stream, and then does all that follows from it in the caller's context.
    #[inline]
    pub(crate) fn with<R>(self: &Arc<Self>, act: impl FnOnce(&mut Stream) -> R) -> R {
        let bh = BhGuard::new();
        let mut stream = self.stream.enter(&bh);
        let result = act(&mut stream);
        Self::leave(self.as_arc_borrow(), stream);
        result
    }

    #[inline(never)]
    fn leave(this: ArcBorrow<'_, Self>, mut stream: BhLockGuard<'_, Stream>) {
        if stream.settle() {
            this.stream.signal(UNFINISHED);
        }
        this.has_backlog.store(stream.outbox.has_backlog(), Relaxed);
        if stream.is_spent() {
            if !core::mem::replace(&mut stream.is_end_queued, true) {
                Work::queue(this);
            }
        } else if core::mem::take(&mut stream.is_timer_stale) {
            let period = i64::from(stream.period()).saturating_mul(NSEC_PER_SEC);
            Timer::<Self>::arm(this, kext::now().saturating_add_signed(period));
        }
        if stream.outbox.start_pause() {
            Timer::<Self, PACER>::arm(this, kext::now().saturating_add(PAUSE));
        }
        drop(stream);
        if this.stream.is_pending() {
            BhWork::queue(this);
        }
    }

    pub(crate) fn abort(self: &Arc<Self>, error: Error) {
        self.with(|stream| stream.abort(error));
    }

    /// Resets the connection, and gives back all that it has of its device before returning.
    pub(crate) fn abort_now(self: &Arc<Self>, error: Error) {
        self.abort(error);
        self.dismantle();
    }

    pub(crate) fn shutdown(self: &Arc<Self>, read: bool, write: bool) -> Result {
        let _writer = self.writer.lock();
        self.with(|stream| {
            match stream.phase {
                Phase::Closed => return Err(ENOTCONN),
                Phase::Connecting => stream.abort(ECONNRESET),
                Phase::Open => stream.shut(read, write),
            }
            Ok(())
        })
    }

    /// Parts with the socket. What has been sent is still delivered, unless `is_reset`.
    pub(crate) fn release(self: &Arc<Self>, socket: Socket<'_>, is_reset: bool) {
        let was_open = self.with(|stream| {
            match is_reset || stream.unread > 0 || stream.phase == Phase::Connecting {
                true => stream.abort(ECONNABORTED),
                false => stream.shut(true, true),
            }
            stream.was_open
        });
        // No signal could end the wait of a task that is exiting.
        let can_linger = !is_reset && !sock::is_exiting();
        if !was_open {
            // No device may know of it yet, and so nothing else would end it before the module goes.
            self.dismantle();
        } else if let Some(mut time) = socket.options().linger.filter(|_| can_linger) {
            // However the wait ends, the rest is delivered in the background.
            let _ = socket.wait(&mut time, || self.with(Stream::linger).then_some(()));
        }
        drop(self.with(Stream::orphan));
    }
}

impl ulp::CompletionHandler for Connection {
    /// The credits for a backlog are spent where it was written. They may have come in on the CPU
    /// that is busy receiving.
    fn completed(this: ArcBorrow<'_, Self>) {
        match this
            .has_backlog
            .load(Relaxed)
            .then(BhGuard::try_new)
            .flatten()
        {
            Some(bh) => BhWork::queue_on(this, this.sender.get(), &bh),
            None => BhWork::queue(this),
        }
    }
}

impl BhWorkHandler for Connection {
    fn bh_work(&self) -> &BhWork<Self> {
        &self.completions
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        this.stream.signal(UNFINISHED);
        if let Some(mut stream) = this.stream.try_enter(bh) {
            this.stream.take_pending();
            if stream.poll() {
                this.stream.signal(UNFINISHED);
            }
            Self::leave(this, stream);
        }
    }
}

impl WorkHandler for Connection {
    fn work(&self) -> &Work<Self> {
        &self.tidying
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        let this = Arc::from(this);
        this.drop_resolver();
        if this.with(|stream| stream.is_spent()) {
            this.dismantle();
        }
    }
}

impl TimerHandler for Connection {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: ArcBorrow<'_, Self>, _: &Bh) {
        Arc::from(this).with(Stream::tick);
    }
}

impl TimerHandler<PACER> for Connection {
    fn timer(&self) -> &Timer<Self, PACER> {
        &self.pacer
    }

    fn expired(this: ArcBorrow<'_, Self>, _: &Bh) {
        Arc::from(this).with(|stream| stream.outbox.resume());
    }
}
