#pragma once

// Unmasked attention within one text, in fp32. Queries lie across the lanes, so K and V are used as the projection left
// them, the softmax needs no horizontal step, and a query's result does not depend on those beside it.

#include "accel/cpu/kernels/rows.h"
#include "accel/cpu/kernels/tile.h"

// Few enough that their scores stay in the first-level cache, beside the queries and the sums.
constexpr int kPackedKeyChunk = 48;

// 2^x for x <= 0, within 2e-7 of its size.
Floats power_of_two(Floats x) {
  const Floats bounded = larger(x, splat(-100));
  const Floats whole = nearest(bounded);
  const Floats fraction =
      polynomial(bounded - whole, 0.00132647271F, 0.00967151286F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.F);
  return times_power_of_two(fraction, whole);
}

// Up to kVectors x kLanes queries of one head, and their softmax so far.
template <int kVectors>
class QueryLanes {
 public:
  QueryLanes(const PackedHead& head, HostRows queries, int count) : head_(head), count_(count) {
    const float to_base_two = kLog2OfE / __builtin_sqrtf(static_cast<float>(head.size));
    for (int vector = 0; vector < kVectors; ++vector) {
      for_each_piece(head.size, [&](Piece piece) {
        Floats square[kLanes];
#pragma GCC unroll 16
        for (int lane = 0; lane < kLanes; ++lane)
          square[lane] = piece.read(row_of(queries, least(vector * kLanes + lane, count - 1))) * to_base_two;
        transpose(square);
#pragma GCC unroll 16
        for (int element = 0; element < kLanes; ++element) queries_[piece.start + element][vector] = square[element];
      });
      highest_[vector] = splat(-kInfinity);
      totals_[vector] = Floats{};
    }
  }

  void take_chunk(int first_key, int keys) {
    Floats highest[kVectors];
    score(first_key, keys, highest);
    Floats kept[kVectors];
    for (int vector = 0; vector < kVectors; ++vector) {
      kept[vector] = power_of_two(highest_[vector] - highest[vector]);
      highest_[vector] = highest[vector];
      Floats total = totals_[vector] * kept[vector];
      for (int key = 0; key < keys; ++key) {
        const Floats weight = power_of_two(scores_[key][vector] - highest[vector]);
        scores_[key][vector] = weight;
        total += weight;
      }
      totals_[vector] = total;
    }
    gather_values(first_key, keys);
    weigh(keys, first_key == 0 ? nullptr : kept);
  }

  void finish(HostRows output) const {
    for (int vector = 0; vector < kVectors; ++vector) {
      const Floats share = 1.F / totals_[vector];
      for_each_piece(head_.size, [&](Piece piece) {
        Floats square[kLanes];
#pragma GCC unroll 16
        for (int element = 0; element < kLanes; ++element)
          square[element] = sums_[piece.start + element][vector] * share;
        transpose(square);
        for (int lane = 0; lane < least(kLanes, count_ - vector * kLanes); ++lane)
          piece.write(row_of(output, vector * kLanes + lane), square[lane]);
      });
    }
  }

 private:
  // A narrow tile is taller, so that it still has enough sums in flight.
  static constexpr int kRows = 2 * kVectors <= kTileVectors ? 8 : 4;
  static_assert(kPackedKeyChunk % kRows == 0);

  int padded_size() const { return (head_.size + kPanelColumns - 1) / kPanelColumns * kPanelColumns; }

  // A last tile that is not full repeats the last key, which changes no maximum.
  [[gnu::flatten, gnu::noinline]] void score(int first_key, int keys, Floats* highest) {
    Floats most[kVectors];
    for (int vector = 0; vector < kVectors; ++vector) most[vector] = highest_[vector];
    for (int key = 0; key < keys; key += kRows) {
      const float* rows[kRows];
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        rows[row] = row_of(head_.keys, first_key + least(key + row, keys - 1));
        prefetch_floats(row_of(head_.keys, first_key + key + row + 2 * kRows), head_.size);
        prefetch_floats(row_of(head_.values, first_key + key + row), head_.size);
      }
      Tile<Floats, kRows, kVectors> tile;
      tile.clear();
      std::ptrdiff_t element = 0;
      do {
        tile.step([&](int vector) { return queries_[element][vector]; },
                  [&](int row) { return splat(rows[row][element]); }, kAddProduct);
      } while (++element < head_.size);
      tile.for_each([&](int row, int vector, Floats sum) {
        scores_[key + row][vector] = sum;
        most[vector] = larger(sum, most[vector]);
      });
    }
    for (int vector = 0; vector < kVectors; ++vector) highest[vector] = most[vector];
  }

  // Rows of Q, K and V lie so far apart that a chunk's values would share a few sets of the cache.
  [[gnu::flatten]] void gather_values(int first_key, int keys) {
    const int size = padded_size();
    for (int key = 0; key < keys; ++key) {
      float* gathered = values_ + key * size;
      store(gathered + size - kPanelColumns, Padding{});
      const float* values = row_of(head_.values, first_key + key);
      for_each_piece(head_.size, [&](Piece piece) { store(gathered + piece.start, piece.read(values)); });
    }
  }

  // `kept` is what the earlier chunks' sums are multiplied by, or null if there are none.
  [[gnu::flatten, gnu::noinline]] void weigh(int keys, const Floats* kept) {
    const int size = padded_size();
    for (int element = 0; element < size; element += kRows) {
      Tile<Floats, kRows, kVectors> tile;
      tile.for_each([&](int row, int vector, Floats& sum) {
        sum = kept == nullptr ? Floats{} : sums_[element + row][vector] * kept[vector];
      });
      const float* values = values_ + element;
      std::ptrdiff_t key = 0;
      do {
        tile.step([&](int vector) { return scores_[key][vector]; }, [&](int row) { return splat(values[row]); },
                  kAddProduct);
        values += size;
      } while (++key < keys);
      tile.for_each([&](int row, int vector, Floats sum) { sums_[element + row][vector] = sum; });
    }
  }

  struct Padding {
    float zeros[kPanelColumns];
  };

  const PackedHead head_;
  const int count_;
  Floats highest_[kVectors];                      // the logit whose weight is 1 in `totals_` and `sums_`
  Floats totals_[kVectors];                       // of the weights
  Floats queries_[kMaxPackedHeadSize][kVectors];  // scaled, so that their products are base-2 logits
  Floats sums_[kMaxPackedHeadSize][kVectors];     // of the weighted values
  Floats scores_[kPackedKeyChunk][kVectors];      // a chunk's logits, and then its weights
  alignas(64) float values_[kPackedKeyChunk * kMaxPackedHeadSize];  // [key][padded_size()]
};

void attend_packed(const PackedHead& head, HostRows queries, int rows, HostRows output) {
  for (int first = 0; first < rows; first += kTileVectors * kLanes) {
    const int count = least(kTileVectors * kLanes, rows - first);
    with_count<kTileVectors>((count + kLanes - 1) / kLanes, [&]<int kVectors>() {
      QueryLanes<kVectors> lanes(head, {row_of(queries, first), queries.stride}, count);
      for (int key = 0; key < head.count; key += kPackedKeyChunk)
        lanes.take_chunk(key, least(kPackedKeyChunk, head.count - key));
      lanes.finish({row_of(output, first), output.stride});
    });
  }
}
