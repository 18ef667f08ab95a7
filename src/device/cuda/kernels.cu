/*
 * The copy kernels. Each changes layout and dtype in one pass over memory.
 *
 * The tests also compile this file for the CPU, where they check every access. For that, global
 * memory is reached only through load() and store(), and a thread meets at most one barrier.
 */
#include <string.h>

#ifdef __CUDA_ARCH__
#define SCALAR_LEADING_ZEROS __clzll
#endif
#define SCALAR_FUNCTION static __device__ __forceinline__
#include "src/device/cuda/kernels.h"

#define FUNCTION static __device__ __forceinline__

#define X(id, number, name, size, kind) DTYPE == DTYPE_##id ? (size):
template <dtype DTYPE> constexpr unsigned size_of = DTYPES(X) KERNEL_VECTOR_BYTES;
#undef X

template <dtype DST, dtype SRC>
constexpr unsigned wider_size = size_of<DST> > size_of<SRC> ? size_of<DST> : size_of<SRC>;

/* The type that moves so many bytes in one access. */
// clang-format off
template <unsigned N_BYTES> struct word;
template <> struct word<1> { using type = unsigned char; };
template <> struct word<2> { using type = unsigned short; };
template <> struct word<4> { using type = unsigned; };
template <> struct word<8> { using type = uint2; };
template <> struct word<16> { using type = uint4; };
// clang-format on

template <dtype DTYPE> using element = typename word<size_of<DTYPE>>::type;

/* The word makes the compiler keep narrow lanes packed in their registers. */
template <dtype DTYPE, unsigned N_LANES> union packet {
	typename word<size_of<DTYPE> * N_LANES>::type whole;
	element<DTYPE> lanes[N_LANES];
};

struct place {
	uint64_t dst, src;
};

/* The read-only path is safe because a plan's two sides share no byte. */
template <typename Packet> FUNCTION Packet load(uint64_t address)
{
	auto bits = __ldg(reinterpret_cast<const typename word<sizeof(Packet)>::type *>(address));
	Packet value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

template <typename Packet> FUNCTION void store(uint64_t address, const Packet &value)
{
	typename word<sizeof(Packet)>::type bits;

	memcpy(&bits, &value, sizeof(bits));
	__stwb(reinterpret_cast<decltype(bits) *>(address), bits);
}

FUNCTION uint32_t element_size(const scalar_type &type)
{
	return type.part_bits / 8 << type.is_complex;
}

/* Every thread of a launch takes the same branch, here and in scalar_convert(). */
FUNCTION uint4 load_any(uint64_t address, uint32_t size)
{
	if (size == 16)
		return load<uint4>(address);
	if (size == 8) {
		uint2 halves = load<uint2>(address);

		return { halves.x, halves.y, 0, 0 };
	}
	if (size == 4)
		return { load<unsigned>(address), 0, 0, 0 };
	if (size == 2)
		return { load<unsigned short>(address), 0, 0, 0 };
	return { load<unsigned char>(address), 0, 0, 0 };
}

FUNCTION void store_any(uint64_t address, uint32_t size, uint4 bits)
{
	if (size == 16)
		store(address, bits);
	else if (size == 8)
		store(address, uint2{ bits.x, bits.y });
	else if (size == 4)
		store(address, bits.x);
	else if (size == 2)
		store(address, static_cast<unsigned short>(bits.x));
	else
		store(address, static_cast<unsigned char>(bits.x));
}

/* It is too long to be repeated for each step. */
static __device__ __noinline__ uint4 convert_any(const scalar_type &to, const scalar_type &from,
                                                 uint4 bits)
{
	uint64_t low = uint64_t{ bits.y } << 32 | bits.x;
	uint64_t high = uint64_t{ bits.w } << 32 | bits.z;

	scalar_pack(to, scalar_convert(to, from, scalar_unpack(from, low, high)), &low, &high);
	return { static_cast<unsigned>(low), static_cast<unsigned>(low >> 32),
		 static_cast<unsigned>(high), static_cast<unsigned>(high >> 32) };
}

template <dtype SRC, unsigned N_LANES>
FUNCTION packet<SRC, N_LANES> load_packet(const kernel_arguments &arguments, uint64_t address)
{
	if constexpr (SRC == DTYPE_ANY)
		return { load_any(address, element_size(arguments.src_type)) };
	else
		return { load<decltype(packet<SRC, N_LANES>::whole)>(address) };
}

template <dtype DST, unsigned N_LANES>
FUNCTION void store_packet(const kernel_arguments &arguments, uint64_t address,
                           const packet<DST, N_LANES> &value)
{
	if constexpr (DST == DTYPE_ANY)
		store_any(address, element_size(arguments.dst_type), value.whole);
	else
		store(address, value.whole);
}

#include "src/device/cuda/floats.cu" // NOLINT(bugprone-suspicious-include)

template <dtype DST, dtype SRC, unsigned N_LANES>
FUNCTION packet<DST, N_LANES> convert_packet(const kernel_arguments &arguments,
                                             const packet<SRC, N_LANES> &from)
{
	if constexpr (DST == DTYPE_ANY) {
		return { convert_any(arguments.dst_type, arguments.src_type, from.whole) };
	} else if constexpr (DST == SRC) {
		return from;
	} else {
		return convert_floats<DST>(from);
	}
}

FUNCTION uint32_t divide(uint32_t index, const kernel_dimension &dimension)
{
	return (index + __umulhi(index, dimension.multiplier)) >> dimension.shift;
}

FUNCTION uint32_t remainder(uint32_t index, const kernel_dimension &dimension)
{
	return index - divide(index, dimension) * dimension.size;
}

FUNCTION place advance(place from, const kernel_dimension &dimension, uint32_t n_steps)
{
	return { from.dst + n_steps * dimension.dst_stride,
		 from.src + n_steps * dimension.src_stride };
}

FUNCTION place locate(const kernel_arguments &arguments, uint32_t index)
{
	place at = { arguments.dst, arguments.src };
	uint32_t last = arguments.rank - 1;

#pragma unroll 1
	for (uint32_t i = 0; i < last; i++) {
		at = advance(at, arguments.dimensions[i],
		             remainder(index, arguments.dimensions[i]));
		index = divide(index, arguments.dimensions[i]);
	}
	return advance(at, arguments.dimensions[last], index);
}

/* Neighbouring threads take neighbouring packets. All loads come first, so that they overlap. */
template <dtype DST, dtype SRC, unsigned N_LANES = 1>
FUNCTION void strided(const kernel_arguments &arguments)
{
	uint32_t first = blockIdx.x * KERNEL_THREADS * KERNEL_STRIDED_STEPS + threadIdx.x;
	packet<SRC, N_LANES> loaded[KERNEL_STRIDED_STEPS] = {};
	uint64_t targets[KERNEL_STRIDED_STEPS] = {};

#pragma unroll
	for (unsigned step = 0; step < KERNEL_STRIDED_STEPS; step++) {
		if (first + step * KERNEL_THREADS < arguments.n_packets) {
			place at = locate(arguments, first + step * KERNEL_THREADS);

			loaded[step] = load_packet<SRC, N_LANES>(arguments, at.src);
			targets[step] = at.dst;
		}
	}

#pragma unroll
	for (unsigned step = 0; step < KERNEL_STRIDED_STEPS; step++)
		if (first + step * KERNEL_THREADS < arguments.n_packets)
			store_packet(arguments, targets[step],
			             convert_packet<DST>(arguments, loaded[step]));
}

/*
 * A block's square of a transpose, which it reads along the source's inner dimension and writes
 * along the destination's. Either way a thread keeps one position in a line, and steps over lines.
 */
template <dtype DST, dtype SRC, unsigned N_LANES> class tile
{
	const kernel_arguments &arguments;
	const kernel_dimension &dst_inner, &src_inner;
	place corner;
	uint32_t n_dst_inner, n_src_inner; /* elements from the corner to the tensor's edges */
	uint32_t first_line, position;

      public:
	static constexpr unsigned EDGE = KERNEL_TILE_EDGE((wider_size<DST, SRC>), N_LANES);
	static constexpr unsigned PACKETS_PER_LINE = EDGE / N_LANES;
	static constexpr unsigned LINES_PER_STEP = KERNEL_THREADS / PACKETS_PER_LINE;
	static constexpr unsigned N_STEPS = EDGE / LINES_PER_STEP;
	using cells = packet<DST, N_LANES>[EDGE][PACKETS_PER_LINE];

	/*
	 * Where an element lies in its line. Each group of lines is permuted in its own way, by
	 * whole packets and whole banks, which spreads a column over the banks of shared memory.
	 */
	static __device__ __forceinline__ unsigned swizzle(unsigned line, unsigned column)
	{
		constexpr unsigned UNIT = N_LANES * size_of<DST> >= 4 ? N_LANES : 4 / size_of<DST>;

		return column ^ (line / N_LANES * UNIT % EDGE);
	}

	__device__ __forceinline__ explicit tile(const kernel_arguments &launched)
	    : arguments(launched), dst_inner(arguments.dst_inner), src_inner(arguments.src_inner),
	      corner(locate(arguments, blockIdx.x)), first_line(threadIdx.x / PACKETS_PER_LINE),
	      position(threadIdx.x % PACKETS_PER_LINE * N_LANES)
	{
		const kernel_dimension *tiles = arguments.dimensions;

		n_dst_inner = dst_inner.size - EDGE * remainder(blockIdx.x, tiles[0]);
		n_src_inner = src_inner.size -
		              EDGE * remainder(divide(blockIdx.x, tiles[0]), tiles[1]);
	}

	__device__ __forceinline__ void read(cells &shared) const
	{
		place start = advance(corner, src_inner, position);
		packet<SRC, N_LANES> loaded[N_STEPS] = {};

		if (position >= n_src_inner)
			return;
#pragma unroll
		for (unsigned step = 0; step < N_STEPS; step++) {
			uint32_t line = first_line + step * LINES_PER_STEP;

			if (line < n_dst_inner)
				loaded[step] = load_packet<SRC, N_LANES>(
					arguments, advance(start, dst_inner, line).src);
		}
#pragma unroll
		for (unsigned step = 0; step < N_STEPS; step++) {
			uint32_t line = first_line + step * LINES_PER_STEP;

			shared[line][swizzle(line, position) / N_LANES] =
				convert_packet<DST>(arguments, loaded[step]);
		}
	}

	__device__ __forceinline__ void write(const cells &shared) const
	{
		place start = advance(corner, dst_inner, position);

		if (position >= n_dst_inner)
			return;
#pragma unroll
		for (unsigned step = 0; step < N_STEPS; step++) {
			uint32_t line = first_line + step * LINES_PER_STEP;
			uint32_t at = swizzle(position, line);
			packet<DST, N_LANES> column;

			if (line >= n_src_inner)
				return;
#pragma unroll
			for (unsigned lane = 0; lane < N_LANES; lane++)
				column.lanes[lane] =
					shared[position + lane][at / N_LANES].lanes[at % N_LANES];
			store_packet(arguments, advance(start, src_inner, line).dst, column);
		}
	}
};

template <dtype DST, dtype SRC, unsigned N_LANES = 1>
FUNCTION void tiled(const kernel_arguments &arguments)
{
	using square = tile<DST, SRC, N_LANES>;
	__shared__ typename square::cells cells;
	const square mine(arguments);

	mine.read(cells);
	__syncthreads();
	mine.write(cells);
}

template <dtype DST, dtype SRC> FUNCTION void strided_vector(const kernel_arguments &arguments)
{
	/* Lanes that only pass through would still take a register each. */
	if constexpr (DST == SRC && DST != DTYPE_ANY)
		strided<DTYPE_COMPLEX128, DTYPE_COMPLEX128>(arguments);
	else
		strided<DST, SRC, KERNEL_VECTOR_BYTES / wider_size<DST, SRC>>(arguments);
}

template <dtype DST, dtype SRC> FUNCTION void tiled_vector(const kernel_arguments &arguments)
{
	tiled<DST, SRC, KERNEL_VECTOR_BYTES / wider_size<DST, SRC>>(arguments);
}

/*
 * Without __grid_constant__, indexing the dimensions would copy them all to local memory. Asking
 * for only four blocks at once leaves enough registers that none spills.
 */
#define X(walk, dst, src)                                                                         \
	extern "C" __global__ void __launch_bounds__(KERNEL_THREADS, 4)                           \
		KERNEL_SYMBOL(walk, dst, src)(const __grid_constant__ kernel_arguments arguments) \
	{                                                                                         \
		::walk<DTYPE_##dst, DTYPE_##src>(arguments);                                      \
	}
KERNELS(X)
#undef X

#include "src/device/cuda/move.cu"  // NOLINT(bugprone-suspicious-include)
#include "src/device/cuda/small.cu" // NOLINT(bugprone-suspicious-include)
