// SPDX-License-Identifier: GPL-2.0
/* CRC-32 by carry-less multiplication. zlib's tables would set the ceiling too low. */

#pragma GCC target("pclmul")

#include <immintrin.h>
#include <zlib.h>

#include "meter.h"

#define LANES 4

/* Adds `value` to `next`, which lies as far after it as the two powers of x in `by` say. */
static __m128i fold(__m128i value, __m128i by, __m128i next)
{
	return _mm_clmulepi64_si128(value, by, 0x00) ^ _mm_clmulepi64_si128(value, by, 0x11) ^ next;
}

uint32_t fast_crc32(const uint8_t *bytes, size_t length)
{
	const __m128i by_all_lanes = { 0x154442bd4, 0x1c6e41596 };
	const __m128i by_one_lane = { 0x1751997d0, 0x0ccaa009e };
	const __m128i_u *next = (const void *)bytes;
	__m128i lanes[LANES], sum;

	for (int i = 0; i < LANES; i++)
		lanes[i] = *next++;
	lanes[0] ^= _mm_cvtsi32_si128(~0);
	for (length -= sizeof(lanes); length >= sizeof(lanes); length -= sizeof(lanes))
#pragma GCC unroll 4
		for (int i = 0; i < LANES; i++)
			lanes[i] = fold(lanes[i], by_all_lanes, *next++);

	sum = lanes[0];
	for (int i = 1; i < LANES; i++)
		sum = fold(sum, by_one_lane, lanes[i]);
	return crc32(crc32(~0U, (const void *)&sum, sizeof(sum)), (const void *)next, length);
}
