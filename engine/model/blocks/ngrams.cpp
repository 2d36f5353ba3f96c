#include "model/blocks/ngrams.h"

namespace plumb {

Status NgramConfig::check(std::string_view file) const {
  const Evidence evidence = {{"file", file},       {"ngram_size", length()},
                             {"heads", heads()},   {"head_size", head_size},
                             {"rows", table_rows}, {"conv_kernel", conv_kernel}};
  if (length() > longest || heads() > most_heads || width() > limits::width ||
      table_rows > most_rows || (conv_kernel - 1) * length() >= limits::conv_kernel) {
    return failure(Code::limit_exceeded, "the n-gram embedding is beyond the limit", evidence);
  }
  if (length() < 2 || heads() == 0 || heads() % (length() - 1) != 0 || offsets.size() != heads())
    return failure(Code::bad_metadata, "the n-grams do not each have as many heads", evidence);
  for (uint64_t head = 0; head < heads(); ++head) {
    if (sizes[head] == 0 || sizes[head] > table_rows || offsets[head] > table_rows - sizes[head])
      return failure(Code::bad_metadata, "an n-gram head's rows are not in the table", evidence);
  }
  return {};
}

void NgramConfig::declare(uint64_t streams, BlockSpec& block) const {
  using enum Role;
  const uint64_t wide = streams * block.d_model;
  TensorSpec& table = block.matrix(
      ngram_table, {"per_layer_token_embd.weight", "ple.ple_embedding.ngram_embedding.weight"},
      head_size, table_rows, table_split());
  table.gguf.is_bare = true;
  table.use = 0;  // A token reads a row for each head.
  block.whole(TensorKind::matrix, ngram_key, {"ple_key.weight", "ple.key_proj.weight"}, width(),
              wide);
  block.whole(TensorKind::matrix, ngram_value, {"ple_value.weight", "ple.value_proj.weight"},
              width(), block.d_model);
  block.norm(ngram_key_norm, {"ple_norm_key.weight", "ple.norm_key.weight"}, wide);
  block.norm(ngram_query_norm, {"ple_norm_query.weight", "ple.norm_query.weight"}, wide);
  block.norm(ngram_filter_norm, {"ple_norm_conv.weight", "ple.norm_conv.weight"}, wide);
  block.convolution(ngram_filter, {"ple_conv1d.weight", "ple.conv1d.weight"}, conv_kernel, wide,
                    length());
  block.kept_ids = length() - 1;
  block.scratch = {
      {head_size, heads(), true}, {width()}, {wide}, {block.d_model}, {wide}, {streams}};
}

}  // namespace plumb
