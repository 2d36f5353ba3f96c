#pragma once

#include "base/sizes.h"
#include "compute/logit_blocks.h"

// A row's summary, put together from those of the parts that shards hold.
namespace plumb {

// The whole blocks among `columns` of a row of `size` logits.
Range whole_blocks_in(Range columns, uint64_t size);

// How many candidates a part has: exactly its best, by changed logit and then by id.
size_t candidates_of_part(const LogitsQuery& query, Range part);

// `part` is of whole blocks, and `values` are its logits. The ids in the result are the row's.
RowSummary summarize_part(std::span<const float> values, Range part, const LogitsQuery& query);

// Whether summarize_part() could have given it, so that a sampler can rely on it.
bool is_sound(const RowSummary& summary, Range part);

struct SummarizedPart {
  Range part;
  RowSummary summary;
};

// The parts cover the row, in any order.
RowSummary joined_summary(std::span<const SummarizedPart> parts, const LogitsQuery& query,
                          uint64_t size);

}  // namespace plumb
