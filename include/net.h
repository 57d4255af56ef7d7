/* SPDX-License-Identifier: GPL-2.0 */
/* The network stack: devices, socket buffers, routes and UDP tunnel sockets. */

#ifndef RXE_NET_H
#define RXE_NET_H

#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/netdevice.h>
#include <linux/netfilter.h>
#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>
#include <linux/skbuff.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/l3mdev.h>
#include <net/neighbour.h>
#include <net/route.h>
#include <net/udp.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>

/* Devices and namespaces. */
void rxe_shim_dev_hold(struct net_device *dev);
void rxe_shim_dev_put(struct net_device *dev);
struct net *rxe_shim_dev_net(const struct net_device *dev);
bool rxe_shim_netif_running(const struct net_device *dev);
bool rxe_shim_netif_carrier_ok(const struct net_device *dev);
bool rxe_shim_is_vlan_dev(const struct net_device *dev);
u16 rxe_shim_vlan_dev_vlan_id(const struct net_device *dev);
struct net_device *rxe_shim_vlan_dev_real_dev(const struct net_device *dev);
int rxe_shim_l3mdev_master_ifindex_rcu(const struct net_device *dev);
bool rxe_shim_check_net(const struct net *net);
struct net *rxe_shim_maybe_get_net(struct net *net);
void rxe_shim_put_net(struct net *net);

/* Pages. */
struct page *rxe_shim_alloc_chunk(unsigned int order);
void *rxe_shim_chunk_address(const struct page *page);
void rxe_shim_chunk_get(struct page *page);
void rxe_shim_chunk_put(struct page *page);

/* Socket buffers. */
struct sk_buff *rxe_shim_alloc_skb(unsigned int size, gfp_t flags);
void rxe_shim_dev_consume_skb_any(struct sk_buff *skb);
void rxe_shim_skb_reserve(struct sk_buff *skb, int len);
void rxe_shim_skb_orphan(struct sk_buff *skb);
int rxe_shim_skb_orphan_frags_rx(struct sk_buff *skb, gfp_t flags);
bool rxe_shim_skb_csum_unnecessary(const struct sk_buff *skb);
bool rxe_shim_skb_frags_readable(const struct sk_buff *skb);
void *rxe_shim_skb_frag_address(const skb_frag_t *frag);
void rxe_shim_skb_add_rx_frag(struct sk_buff *skb, int i, struct page *page, int offset, int size,
			      unsigned int truesize);
bool rxe_shim_skb_mac_header_was_set(const struct sk_buff *skb);
int rxe_shim_skb_mac_offset(const struct sk_buff *skb);
int rxe_shim_skb_network_offset(const struct sk_buff *skb);
int rxe_shim_skb_transport_offset(const struct sk_buff *skb);
void rxe_shim_skb_reset_network_header(struct sk_buff *skb);
void rxe_shim_skb_set_transport_header(struct sk_buff *skb, int offset);

/* Routes and neighbours. */
struct dst_entry *rxe_shim_dst_check(struct dst_entry *dst, u32 cookie);
u32 rxe_shim_dst_mtu(const struct dst_entry *dst);
struct xfrm_state *rxe_shim_dst_xfrm(const struct dst_entry *dst);
u32 rxe_shim_rt6_get_cookie(const struct dst_entry *dst);
void rxe_shim_skb_dst_set_noref(struct sk_buff *skb, struct dst_entry *dst);
struct neighbour *rxe_shim_dst_neigh_lookup_skb(const struct dst_entry *dst, struct sk_buff *skb);
void rxe_shim_neigh_release(struct neighbour *neighbour);

/* Sockets and local delivery. */
void *rxe_shim_sk_user_data(struct sock *sk);
void rxe_shim_inet_dec_convert_csum(struct sock *sk);
int rxe_shim_udp_sock_create(struct net *net, struct udp_port_cfg *config, struct socket **socket);
int rxe_shim_inet_iif(const struct sk_buff *skb);
int rxe_shim_inet_sdif(const struct sk_buff *skb);
int rxe_shim_inet6_iif(const struct sk_buff *skb);
int rxe_shim_inet6_sdif(const struct sk_buff *skb);
bool rxe_shim_xfrm_policy_check_in(struct sock *sk, struct sk_buff *skb, unsigned short family);

#endif /* RXE_NET_H */
