#include "chat/media_placeholder.h"

#include <algorithm>

namespace plumb {

Result<std::vector<TokenId>> encode_around(MediaPlaceholder& placeholder, std::string_view text,
                                           EncodeOptions options, const Tokenizer& tokenizer,
                                           Findings& warnings) {
  const size_t begin = text.find(placeholder.marker);
  if (begin == std::string_view::npos || text.rfind(placeholder.marker) != begin) {
    return failure(Code::bad_usage, "the prompt has to say exactly once where the audio goes",
                   {{"marker", placeholder.marker}}, "write the marker once, in the user's text");
  }
  const size_t end = begin + placeholder.marker.size();
  std::vector<TextRange> before;
  std::vector<TextRange> after;
  for (const TextRange& range : options.plain_ranges) {
    if (range.begin < begin) before.push_back({range.begin, std::min<size_t>(range.end, begin)});
    if (range.end > end)
      after.push_back({std::max<size_t>(range.begin, end) - end, range.end - end});
  }
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const bool ends_with_eos = options.add_bos && vocabulary.add_eos;
  std::vector<TokenId> ids = TRY(tokenizer.encode(
      text.substr(0, begin), {options.add_bos, options.parse_special, before}, warnings));
  placeholder.place = ids.size() - (ends_with_eos ? 1 : 0);
  const std::vector<TokenId> rest =
      TRY(tokenizer.encode(text.substr(end), {false, options.parse_special, after}, warnings));
  ids.insert(ids.begin() + placeholder.place, rest.begin(), rest.end());
  return ids;
}

}  // namespace plumb
