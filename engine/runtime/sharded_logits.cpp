#include "runtime/sharded_logits.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plumb {

// As it travels, and followed by its changes.
struct ShardedLogits::Request {
  enum Kind : uint8_t { none, summary, one_row, remaining_rows };
  enum Option : uint8_t { scaled = 1, drawn = 2, hashed = 4, with_name = 8 };

  uint32_t kind = none;
  uint32_t token = 0;
  uint32_t size = 0;
  uint32_t options = 0;
  uint32_t change_count = 0;
  uint32_t candidate_rank = 0;
  uint32_t named = 0;
  float scale = 0;
  std::array<float, 2> fractions = {0.5F, 0.5F};

  static Request of(uint64_t token, size_t size, const LogitsQuery& query) {
    const auto option = [](bool is_set, Option which) { return is_set ? uint32_t{which} : 0; };
    return {summary,
            static_cast<uint32_t>(token),
            static_cast<uint32_t>(size),
            option(query.scale.has_value(), scaled) | option(query.fractions.has_value(), drawn) |
                option(query.hashes, hashed) | option(query.named.has_value(), with_name),
            static_cast<uint32_t>(query.changes.size()),
            query.candidate_rank,
            query.named.value_or(0),
            query.scale.value_or(0),
            query.fractions.value_or(std::array{0.5F, 0.5F})};
  }

  LogitsQuery query(std::span<const LogitChange> changes) const {
    LogitsQuery asked{
        .changes = changes, .hashes = (options & hashed) != 0, .candidate_rank = candidate_rank};
    if ((options & scaled) != 0) asked.scale = scale;
    if ((options & drawn) != 0) asked.fractions = fractions;
    if ((options & with_name) != 0) asked.named = named;
    return asked;
  }

  bool is_sound(uint64_t tokens, uint64_t vocabulary) const {
    const auto is_fraction = [](float value) { return value > 0 && value < 1; };
    return kind <= remaining_rows && token < tokens && size <= vocabulary && change_count <= size &&
           candidate_rank <= most_candidates && scale >= 0 && scale <= 0x1p70F &&
           std::ranges::all_of(fractions, is_fraction);
  }
};

namespace {

template <class T>
std::span<std::byte> bytes_in(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// The columns of a shard that lie in blocks which it shares, before and after its whole ones.
std::array<Range, 2> edges_of(Range columns, uint64_t size) {
  const Range own{std::min(columns.begin, size), std::min(columns.end, size)};
  const Range whole = whole_blocks_in(columns, size);
  if (whole.empty()) return {own, Range{own.end, own.end}};
  return {Range{own.begin, whole.begin}, Range{whole.end, own.end}};
}

// What an answer is made of, in order. `values` start at the column `first`.
std::vector<std::span<std::byte>> fields_of_answer(RowSummary& summary, std::span<float> values,
                                                   uint64_t first, std::array<Range, 2> edges) {
  std::vector<std::span<std::byte>> fields = {std::as_writable_bytes(std::span(summary.blocks)),
                                              std::as_writable_bytes(std::span(summary.candidates)),
                                              bytes_in(summary.named_logit)};
  for (const Range edge : edges) {
    if (!edge.empty())
      fields.push_back(std::as_writable_bytes(values.subspan(edge.begin - first, edge.size())));
  }
  return fields;
}

}  // namespace

Status ShardedLogits::answer_requests() {
  compute_once();
  while (true) {
    Request request;
    TRY(exchange_.await_request(bytes_in(request)));
    if (!request.is_sound(tokens_, exchange_.vocabulary()))
      return exchange_.bad_message(0, "a request for logits makes no sense");
    if (request.kind == Request::none) return {};
    if (request.kind == Request::summary) {
      TRY(answer_query(request));
      continue;
    }
    const bool is_last = request.kind == Request::remaining_rows;
    TRY(exchange_.collect_logits(buffer_, {request.token, is_last ? tokens_ : request.token + 1}));
    if (is_last) return {};
  }
}

Status ShardedLogits::answer_query(const Request& request) {
  std::vector<LogitChange> changes(request.change_count);
  if (!changes.empty()) TRY(exchange_.await_request(std::as_writable_bytes(std::span(changes))));
  const auto is_finite = [](const LogitChange& change) { return std::isfinite(change.amount); };
  if (!std::ranges::is_sorted(changes, {}, &LogitChange::id) ||
      !std::ranges::all_of(changes, is_finite))
    return exchange_.bad_message(0, "a request for logits makes no sense");

  const Range columns = exchange_.logit_columns(exchange_.rank());
  std::vector<float> values(static_cast<size_t>(columns.size()));
  TRY(device_.read(buffer_, {request.token, request.token + 1}, columns, values));
  const Range part = whole_blocks_in(columns, request.size);
  RowSummary summary;
  if (!part.empty()) {
    summary = summarize_part(std::span(values).subspan(part.begin - columns.begin, part.size()),
                             part, request.query(changes));
  }
  std::vector<std::byte> answer;
  for (const auto field :
       fields_of_answer(summary, values, columns.begin, edges_of(columns, request.size)))
    answer.insert(answer.end(), field.begin(), field.end());
  return exchange_.send_answer(answer);
}

void ShardedLogits::compute_once() {
  if (compute_) std::exchange(compute_, nullptr)();
}

Result<std::vector<RowSummary>> ShardedLogits::summarize(uint64_t token, std::span<float> row,
                                                         std::span<const LogitsQuery> queries) {
  last_summarized_ = token;
  for (const LogitsQuery& query : queries) {
    Request request = Request::of(token, row.size(), query);
    TRY(exchange_.send_request(bytes_in(request)));
    if (!query.changes.empty()) TRY(exchange_.send_request(std::as_bytes(query.changes)));
  }
  compute_once();
  const Range own{0, std::min<uint64_t>(exchange_.logit_columns(0).end, row.size())};
  TRY(device_.read(buffer_, {token, token + 1}, own, row.first(own.size())));
  std::vector<RowSummary> summaries(queries.size());
  for (size_t i = 0; i < queries.size(); ++i) summaries[i] = TRY(summarize(row, queries[i]));
  return summaries;
}

// The first shard does its own whole blocks, and those that two shards share.
Result<RowSummary> ShardedLogits::summarize(std::span<float> row, const LogitsQuery& query) {
  std::vector<SummarizedPart> parts;
  uint64_t done = 0;
  const auto summarize_up_to = [&](uint64_t end) {
    const Range part{done, std::max(done, end)};
    parts.push_back({part, summarize_part(row.subspan(part.begin, part.size()), part, query)});
    done = part.end;
  };
  summarize_up_to(whole_blocks_in(exchange_.logit_columns(0), row.size()).end);
  std::vector<SummarizedPart> answers(exchange_.size() - 1);
  TRY(exchange_.outside_stretch([&]() -> Status {
    for (size_t i = 0; i < answers.size(); ++i) answers[i] = TRY(receive_answer(i + 1, row, query));
    return {};
  }));
  for (SummarizedPart& answer : answers) {
    if (answer.part.empty()) continue;
    summarize_up_to(answer.part.begin);
    done = answer.part.end;
    parts.push_back(std::move(answer));
  }
  summarize_up_to(row.size());
  return joined_summary(parts, query, row.size());
}

Result<SummarizedPart> ShardedLogits::receive_answer(size_t rank, std::span<float> row,
                                                     const LogitsQuery& query) {
  const Range columns = exchange_.logit_columns(rank);
  SummarizedPart answer{whole_blocks_in(columns, row.size())};
  answer.summary.blocks.resize(
      static_cast<size_t>(divide_up(answer.part.size(), logit_block_size)));
  answer.summary.candidates.resize(candidates_of_part(query, answer.part));
  const auto fields = fields_of_answer(answer.summary, row, 0, edges_of(columns, row.size()));
  std::vector<std::byte> bytes;
  for (const auto field : fields) bytes.resize(bytes.size() + field.size());
  TRY(exchange_.receive_answer(rank, bytes));
  auto next = bytes.begin();
  for (const auto field : fields)
    next = std::ranges::copy_n(next, std::ssize(field), field.begin()).in;
  if (!is_sound(answer.summary, answer.part))
    return exchange_.bad_message(rank, "a summary of logits makes no sense");
  return answer;
}

// A sink that reads a row without asking about it first will read the next ones too.
Status ShardedLogits::fetch(uint64_t token) {
  if (has_fetched(token)) return {};
  is_finished_ = last_summarized_ != token || token + 1 == tokens_;
  fetched_ = {token, is_finished_ ? tokens_ : token + 1};
  Request request{is_finished_ ? Request::remaining_rows : Request::one_row,
                  static_cast<uint32_t>(token)};
  TRY(exchange_.send_request(bytes_in(request)));
  compute_once();
  return exchange_.collect_logits(buffer_, fetched_);
}

Status ShardedLogits::finish() {
  Request request;
  return is_finished_ ? Status() : exchange_.send_request(bytes_in(request));
}

}  // namespace plumb
