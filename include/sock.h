/* SPDX-License-Identifier: GPL-2.0 */
/* What a socket family needs. bindgen gets struct sock wrong, so only C touches it. */

#ifndef RXE_SOCK_H
#define RXE_SOCK_H

#include <linux/uio.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/route.h>
#include <net/sock.h>
#include <net/tcp_states.h>

/* The options at the level SOL_SOCKET. Times are in jiffies. */
struct rxe_shim_sock_options {
	long receive_timeout;
	long send_timeout;
	unsigned long linger_time;
	int receive_buffer;
	int send_buffer;
	int low_water;
	int interface;
	bool linger;
	bool reuse_address;
	bool keep_alive;
};

/* Sockets. */
int rxe_shim_proto_register(const char *name);
void rxe_shim_proto_unregister(void);
struct sock *rxe_shim_sk_alloc(struct net *net, int family, int protocol, struct socket *socket);
void **rxe_shim_sk_data(struct sock *sk);
int rxe_shim_sk_protocol(const struct sock *sk);
struct net *rxe_shim_sock_net(const struct sock *sk);
void rxe_shim_sock_hold(struct sock *sk);
void rxe_shim_sock_put(struct sock *sk);
void rxe_shim_sock_orphan(struct sock *sk);
void rxe_shim_sk_get_options(const struct sock *sk, struct rxe_shim_sock_options *options);
void rxe_shim_sk_set_options(struct sock *sk, const struct rxe_shim_sock_options *options);
void rxe_shim_sk_set_listening(struct sock *sk, bool listening);
int rxe_shim_sk_err(const struct sock *sk);
void rxe_shim_sk_set_err(struct sock *sk, int err);
int rxe_shim_sock_error(struct sock *sk);

/* Waiting. */
void *rxe_shim_sk_sleep(struct sock *sk);
void rxe_shim_sk_wake(struct sock *sk, unsigned int events, int band);
void rxe_shim_sock_poll_wait(struct file *file, struct socket *socket,
			     struct poll_table_struct *table);
bool rxe_shim_fatal_signal_pending(void);

/* Namespaces. */
void rxe_shim_local_port_range(const struct net *net, int *low, int *high);
bool rxe_shim_port_is_privileged(struct net *net, unsigned short port);
bool rxe_shim_net_capable(const struct net *net, int capability);
bool rxe_shim_ipv6_mod_enabled(void);
bool rxe_shim_bindv6only(const struct net *net);

/* The callers' buffers. */
struct iov_iter *rxe_shim_msg_iter(struct msghdr *msg);
unsigned int rxe_shim_msg_flags(const struct msghdr *msg);
size_t rxe_shim_iov_iter_count(const struct iov_iter *iter);
bool rxe_shim_user_backed_iter(const struct iov_iter *iter);
ssize_t rxe_shim_iov_iter_peek_pages(const struct iov_iter *iter, struct page **pages,
				     size_t max_size, unsigned int max_pages, size_t *offset);
int rxe_shim_copy_from_sockptr(void *to, const sockptr_t *from, size_t size);

#endif /* RXE_SOCK_H */
