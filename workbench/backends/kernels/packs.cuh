
// Neighbouring elements that one access moves.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T lane[N]; };

template <int N, class T> WB_INLINE Pack<T, N> wb_pack(const T* at) { return *(const Pack<T, N>*)at; }

// A quick yes for most packs; a no only means that the elements need a closer look.
template <class P> WB_INLINE bool wb_same_bits(P a, P b) {
  if constexpr (sizeof(P) == 16) {
    Pack<u64, 2> x = wb_bits<Pack<u64, 2>>(a), y = wb_bits<Pack<u64, 2>>(b);
    return ((x.lane[0] ^ y.lane[0]) | (x.lane[1] ^ y.lane[1])) == 0;
  }
  return false;
}
