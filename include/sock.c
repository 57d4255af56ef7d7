// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <linux/sched/signal.h>

#include "sock.h"

struct rust_sock {
	struct sock sk;
	void *data;
};

static struct proto rust_proto = {
	.owner = THIS_MODULE,
	.obj_size = sizeof(struct rust_sock),
};

int rxe_shim_proto_register(const char *name)
{
	strscpy(rust_proto.name, name);
	return proto_register(&rust_proto, 0);
}

void rxe_shim_proto_unregister(void)
{
	proto_unregister(&rust_proto);
}

struct sock *rxe_shim_sk_alloc(struct net *net, int family, int protocol, struct socket *socket)
{
	struct sock *sk = sk_alloc(net, family, GFP_KERNEL_ACCOUNT, &rust_proto, 0);

	if (sk) {
		sock_init_data(socket, sk);
		sk->sk_protocol = protocol;
	}
	return sk;
}

void **rxe_shim_sk_data(struct sock *sk)
{
	return &container_of(sk, struct rust_sock, sk)->data;
}

int rxe_shim_sk_protocol(const struct sock *sk)
{
	return sk->sk_protocol;
}

struct net *rxe_shim_sock_net(const struct sock *sk)
{
	return sock_net(sk);
}

void rxe_shim_sock_hold(struct sock *sk)
{
	sock_hold(sk);
}

void rxe_shim_sock_put(struct sock *sk)
{
	sock_put(sk);
}

void rxe_shim_sock_orphan(struct sock *sk)
{
	sock_orphan(sk);
}

void rxe_shim_sk_get_options(const struct sock *sk, struct rxe_shim_sock_options *options)
{
	options->receive_timeout = READ_ONCE(sk->sk_rcvtimeo);
	options->send_timeout = READ_ONCE(sk->sk_sndtimeo);
	options->linger_time = READ_ONCE(sk->sk_lingertime);
	options->receive_buffer = READ_ONCE(sk->sk_rcvbuf);
	options->send_buffer = READ_ONCE(sk->sk_sndbuf);
	options->low_water = READ_ONCE(sk->sk_rcvlowat);
	options->interface = READ_ONCE(sk->sk_bound_dev_if);
	options->linger = sock_flag(sk, SOCK_LINGER);
	options->reuse_address = sk->sk_reuse;
	options->keep_alive = sock_flag(sk, SOCK_KEEPOPEN);
}

void rxe_shim_sk_set_options(struct sock *sk, const struct rxe_shim_sock_options *options)
{
	sk->sk_rcvtimeo = options->receive_timeout;
	sk->sk_sndtimeo = options->send_timeout;
	sk->sk_lingertime = options->linger_time;
	sk->sk_rcvbuf = options->receive_buffer;
	sk->sk_sndbuf = options->send_buffer;
	sk->sk_rcvlowat = options->low_water;
	sk->sk_bound_dev_if = options->interface;
	sock_valbool_flag(sk, SOCK_LINGER, options->linger);
	sk->sk_reuse = options->reuse_address;
	sock_valbool_flag(sk, SOCK_KEEPOPEN, options->keep_alive);
}

void rxe_shim_sk_set_listening(struct sock *sk, bool listening)
{
	WRITE_ONCE(sk->sk_state, listening ? TCP_LISTEN : TCP_CLOSE);
}

int rxe_shim_sk_err(const struct sock *sk)
{
	return READ_ONCE(sk->sk_err);
}

void rxe_shim_sk_set_err(struct sock *sk, int err)
{
	WRITE_ONCE(sk->sk_err, err);
}

int rxe_shim_sock_error(struct sock *sk)
{
	return sock_error(sk);
}

void *rxe_shim_sk_sleep(struct sock *sk)
{
	return sk_sleep(sk);
}

/* The kernel's own callbacks wake only the sleepers that a signal could. */
void rxe_shim_sk_wake(struct sock *sk, unsigned int events, int band)
{
	struct socket_wq *wq;

	guard(rcu)();
	wq = rcu_dereference(sk->sk_wq);
	if (skwq_has_sleeper(wq))
		wake_up_poll(&wq->wait, (__force __poll_t)events);
	sk_wake_async_rcu(sk, SOCK_WAKE_IO, band);
}

void rxe_shim_sock_poll_wait(struct file *file, struct socket *socket,
			     struct poll_table_struct *table)
{
	sock_poll_wait(file, socket, table);
}

bool rxe_shim_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

void rxe_shim_local_port_range(const struct net *net, int *low, int *high)
{
	inet_get_local_port_range(net, low, high);
}

bool rxe_shim_port_is_privileged(struct net *net, unsigned short port)
{
	return inet_port_requires_bind_service(net, port);
}

bool rxe_shim_net_capable(const struct net *net, int capability)
{
	return ns_capable(net->user_ns, capability);
}

bool rxe_shim_ipv6_mod_enabled(void)
{
	return ipv6_mod_enabled();
}

bool rxe_shim_bindv6only(const struct net *net)
{
	return READ_ONCE(net->ipv6.sysctl.bindv6only);
}

struct iov_iter *rxe_shim_msg_iter(struct msghdr *msg)
{
	return &msg->msg_iter;
}

unsigned int rxe_shim_msg_flags(const struct msghdr *msg)
{
	return msg->msg_flags;
}

size_t rxe_shim_iov_iter_count(const struct iov_iter *iter)
{
	return iov_iter_count(iter);
}

bool rxe_shim_user_backed_iter(const struct iov_iter *iter)
{
	return user_backed_iter(iter);
}

/* Extracting pages advances the iterator, so this uses a copy. */
ssize_t rxe_shim_iov_iter_peek_pages(const struct iov_iter *iter, struct page **pages,
				     size_t max_size, unsigned int max_pages, size_t *offset)
{
	struct iov_iter copy = *iter;

	return iov_iter_extract_pages(&copy, &pages, max_size, max_pages, 0, offset);
}

int rxe_shim_copy_from_sockptr(void *to, const sockptr_t *from, size_t size)
{
	return copy_from_sockptr(to, *from, size);
}
