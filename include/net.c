// SPDX-License-Identifier: GPL-2.0

#include "net.h"

void rxe_shim_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rxe_shim_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *rxe_shim_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

bool rxe_shim_netif_running(const struct net_device *dev)
{
	return netif_running(dev);
}

bool rxe_shim_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

bool rxe_shim_is_vlan_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev);
}

u16 rxe_shim_vlan_dev_vlan_id(const struct net_device *dev)
{
	return vlan_dev_vlan_id(dev);
}

struct net_device *rxe_shim_vlan_dev_real_dev(const struct net_device *dev)
{
	return vlan_dev_real_dev(dev);
}

int rxe_shim_l3mdev_master_ifindex_rcu(const struct net_device *dev)
{
	return l3mdev_master_ifindex_rcu(dev);
}

bool rxe_shim_check_net(const struct net *net)
{
	return check_net(net);
}

struct net *rxe_shim_maybe_get_net(struct net *net)
{
	return maybe_get_net(net);
}

void rxe_shim_put_net(struct net *net)
{
	put_net(net);
}

struct page *rxe_shim_alloc_chunk(unsigned int order)
{
	return alloc_pages(GFP_NOWAIT | __GFP_COMP | __GFP_ZERO | __GFP_NOMEMALLOC, order);
}

void *rxe_shim_chunk_address(const struct page *page)
{
	return page_address(page);
}

void rxe_shim_chunk_get(struct page *page)
{
	get_page(page);
}

void rxe_shim_chunk_put(struct page *page)
{
	put_page(page);
}

struct sk_buff *rxe_shim_alloc_skb(unsigned int size, gfp_t flags)
{
	return alloc_skb(size, flags);
}

void rxe_shim_dev_consume_skb_any(struct sk_buff *skb)
{
	dev_consume_skb_any(skb);
}

void rxe_shim_skb_reserve(struct sk_buff *skb, int len)
{
	skb_reserve(skb, len);
}

void rxe_shim_skb_orphan(struct sk_buff *skb)
{
	skb_orphan(skb);
}

int rxe_shim_skb_orphan_frags_rx(struct sk_buff *skb, gfp_t flags)
{
	return skb_orphan_frags_rx(skb, flags);
}

bool rxe_shim_skb_csum_unnecessary(const struct sk_buff *skb)
{
	return skb_csum_unnecessary(skb);
}

bool rxe_shim_skb_frags_readable(const struct sk_buff *skb)
{
	return skb_frags_readable(skb);
}

void *rxe_shim_skb_frag_address(const skb_frag_t *frag)
{
	return skb_frag_address(frag);
}

void rxe_shim_skb_add_rx_frag(struct sk_buff *skb, int i, struct page *page, int offset, int size,
			      unsigned int truesize)
{
	skb_add_rx_frag(skb, i, page, offset, size, truesize);
}

bool rxe_shim_skb_mac_header_was_set(const struct sk_buff *skb)
{
	return skb_mac_header_was_set(skb);
}

int rxe_shim_skb_mac_offset(const struct sk_buff *skb)
{
	return skb_mac_offset(skb);
}

int rxe_shim_skb_network_offset(const struct sk_buff *skb)
{
	return skb_network_offset(skb);
}

int rxe_shim_skb_transport_offset(const struct sk_buff *skb)
{
	return skb_transport_offset(skb);
}

void rxe_shim_skb_reset_network_header(struct sk_buff *skb)
{
	skb_reset_network_header(skb);
}

void rxe_shim_skb_set_transport_header(struct sk_buff *skb, int offset)
{
	skb_set_transport_header(skb, offset);
}

struct dst_entry *rxe_shim_dst_check(struct dst_entry *dst, u32 cookie)
{
	return dst_check(dst, cookie);
}

u32 rxe_shim_dst_mtu(const struct dst_entry *dst)
{
	return dst_mtu(dst);
}

struct xfrm_state *rxe_shim_dst_xfrm(const struct dst_entry *dst)
{
	return dst_xfrm(dst);
}

u32 rxe_shim_rt6_get_cookie(const struct dst_entry *dst)
{
	return rt6_get_cookie(dst_rt6_info(dst));
}

void rxe_shim_skb_dst_set_noref(struct sk_buff *skb, struct dst_entry *dst)
{
	skb_dst_set_noref(skb, dst);
}

struct neighbour *rxe_shim_dst_neigh_lookup_skb(const struct dst_entry *dst, struct sk_buff *skb)
{
	return dst_neigh_lookup_skb(dst, skb);
}

void rxe_shim_neigh_release(struct neighbour *neighbour)
{
	neigh_release(neighbour);
}

void *rxe_shim_sk_user_data(struct sock *sk)
{
	return rcu_dereference_sk_user_data(sk);
}

void rxe_shim_inet_dec_convert_csum(struct sock *sk)
{
	inet_dec_convert_csum(sk);
}

int rxe_shim_udp_sock_create(struct net *net, struct udp_port_cfg *config, struct socket **socket)
{
	return udp_sock_create(net, config, socket);
}

int rxe_shim_inet_iif(const struct sk_buff *skb)
{
	return inet_iif(skb);
}

int rxe_shim_inet_sdif(const struct sk_buff *skb)
{
	return inet_sdif(skb);
}

int rxe_shim_inet6_iif(const struct sk_buff *skb)
{
	return inet6_iif(skb);
}

int rxe_shim_inet6_sdif(const struct sk_buff *skb)
{
	return inet6_sdif(skb);
}

bool rxe_shim_xfrm_policy_check_in(struct sock *sk, struct sk_buff *skb, unsigned short family)
{
	return xfrm_policy_check(sk, XFRM_POLICY_IN, skb, family);
}
