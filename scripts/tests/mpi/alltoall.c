// SPDX-License-Identifier: GPL-2.0
/*
 * Exchanges blocks between all ranks, in sizes that take MPI through its inline,
 * eager and rendezvous protocols, and checks every word. Rank 0 prints how many
 * bytes went from one rank to another.
 */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_WORDS (1 << 18)

static const int block_words[] = { 1, 15, 257, 4099, MAX_WORDS };

static uint32_t word(uint32_t from, uint32_t to, uint32_t words, uint32_t index)
{
	return (from << 28 | to << 24 | index) * 2654435761u + words;
}

static void exchange(uint32_t *out, uint32_t *in, int words, int rank, int ranks)
{
	for (int i = 0; i < ranks * words; i++)
		out[i] = word(rank, i / words, words, i % words);

	MPI_Alltoall(out, words, MPI_UINT32_T, in, words, MPI_UINT32_T, MPI_COMM_WORLD);

	for (int i = 0; i < ranks * words; i++) {
		if (in[i] == word(i / words, rank, words, i % words))
			continue;
		fprintf(stderr, "rank %d: word %d of %d from rank %d is wrong\n",
			rank, i % words, words, i / words);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

int main(int argc, char **argv)
{
	uint32_t *out, *in;
	size_t bytes = 0;
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);

	out = calloc(ranks, MAX_WORDS * sizeof(*out));
	in = calloc(ranks, MAX_WORDS * sizeof(*in));
	if (!out || !in)
		MPI_Abort(MPI_COMM_WORLD, 1);

	for (size_t i = 0; i < sizeof(block_words) / sizeof(*block_words); i++) {
		exchange(out, in, block_words[i], rank, ranks);
		bytes += block_words[i] * sizeof(*out) * ranks * (ranks - 1);
	}

	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		printf("%zu bytes checked\n", bytes);
	free(out);
	free(in);
	return MPI_Finalize();
}
