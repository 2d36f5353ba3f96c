// A wrong state fades, a convolution's after three tokens, so most judged prompts end one or two
// tokens after the place where the engine should resume.
#include "conformance/cases/state/histories.h"

#include <algorithm>

namespace plumb {
namespace {

using Sizes = const HistorySizes&;

Pieces cut_by(Pieces text, uint64_t count) {
  text.resize(text.size() - std::min<uint64_t>(count, text.size() - 1));
  return text;
}

Pieces sent_prefix(Dialogue& d, Sizes sizes) {
  Pieces prefix = d.new_text(sizes.prefix);
  d.send(prefix);
  return prefix;
}

// The engine has never had the place where they part as the end of a prompt.
void edit_after(Dialogue& d, uint64_t kept, uint64_t dropped) {
  const Pieces whole = d.new_text(kept + dropped);
  d.send(whole);
  d.judge(d.longer(cut_by(whole, dropped), 2));
}

void branch_after(Dialogue& d, Sizes sizes, uint64_t first_branch) {
  const Pieces prefix = sent_prefix(d, sizes);
  d.send(d.longer(prefix, first_branch));
  d.judge(d.longer(prefix, 2));
}

std::vector<Pieces> three_branches(Dialogue& d, const Pieces& prefix) {
  return {d.longer(prefix, 5), d.longer(prefix, 11), d.longer(prefix, 8)};
}

// As many as servers usually have slots, so that the judged prompt gets a used one.
void fill_slots(Dialogue& d, uint64_t length) {
  for (int slot = 0; slot < 4; ++slot) d.send(d.new_text(length));
}

}  // namespace

constexpr History first_prompt = {"", "a prompt that follows no other",
                                  [](Dialogue& d, Sizes s) { d.judge(d.new_text(s.prefix)); }};

constexpr History after_unrelated_prompts = {"state-unrelated",
                                             "a short prompt after unrelated ones",
                                             [](Dialogue& d, Sizes) {
                                               fill_slots(d, 48);
                                               d.judge(d.new_text(10));
                                             },
                                             true};

constexpr History edited_end = {"state-taken-back", "a prompt whose last 12 tokens were replaced",
                                [](Dialogue& d, Sizes s) { edit_after(d, s.prefix, 12); }};

constexpr History edited_within_the_window = {
    "", "an edit of a prompt that is shorter than the window", [](Dialogue& d, Sizes s) {
      edit_after(d, std::clamp<uint64_t>(s.window / 2, 2, 96),
                 std::clamp<uint64_t>(s.window / 4, 1, 24));
    }};

namespace {

constexpr History all_histories[] = {
    {"state-continued", "the last prompt and one more token",
     [](Dialogue& d, Sizes s) { d.judge(d.longer(sent_prefix(d, s), 1)); }},
    {"state-continued", "a third turn",
     [](Dialogue& d, Sizes s) {
       const Pieces second = d.longer(sent_prefix(d, s), 24);
       d.send(second);
       d.judge(d.longer(second, 2));
     },
     true},
    {"state-continued", "a next turn of 40 tokens",
     [](Dialogue& d, Sizes s) { d.judge(d.longer(sent_prefix(d, s), 40)); }},
    {"state-continued", "a next turn after other conversations",
     [](Dialogue& d, Sizes s) {
       const Pieces prefix = sent_prefix(d, s);
       fill_slots(d, 16);
       d.judge(d.longer(prefix, 2));
     }},

    {"state-generated", "a turn after the engine's own reply",
     [](Dialogue& d, Sizes s) { d.judge(d.longer(d.reply_to(d.new_text(s.prefix), s.steps), 2)); },
     true},
    {"state-generated", "a turn that leaves the engine's reply out",
     [](Dialogue& d, Sizes s) {
       const Pieces prefix = d.new_text(s.prefix);
       d.reply_to(prefix, s.steps);
       d.judge(d.longer(prefix, 2));
     },
     true},
    {"state-generated", "a turn that changes the end of the engine's reply",
     [](Dialogue& d, Sizes s) {
       d.judge(d.longer(cut_by(d.reply_to(d.new_text(s.prefix), s.steps), 4), 2));
     }},
    {"state-generated", "a prompt that is sent again after its reply",
     [](Dialogue& d, Sizes s) {
       const Pieces prefix = d.new_text(s.prefix);
       d.reply_to(prefix, s.steps);
       d.judge(prefix);
     }},

    {"state-branched", "the second of two continuations of a prompt",
     [](Dialogue& d, Sizes s) { branch_after(d, s, 16); }, true},
    {"state-branched", "a return to the first of two continuations",
     [](Dialogue& d, Sizes s) {
       const Pieces prefix = sent_prefix(d, s);
       const Pieces first = d.longer(prefix, 3);
       d.send(first);
       d.send(d.longer(prefix, 16));
       d.judge(d.longer(first, 1));
     }},

    {"state-branched-at-once", "a continuation of a prompt beside three others",
     [](Dialogue& d, Sizes s) {
       const Pieces prefix = sent_prefix(d, s);
       const std::vector<Pieces> others = three_branches(d, prefix);
       d.judge(d.longer(prefix, 2), others);
     },
     true},
    {"state-branched-at-once", "a turn after one of three continuations that were written at once",
     [](Dialogue& d, Sizes s) {
       const std::vector<Pieces> branches = three_branches(d, sent_prefix(d, s));
       d.send_at_once(branches, 2);
       d.judge(d.longer(branches.front(), 2));
     }},

    edited_end,
    {"state-taken-back", "a prompt whose last 3 tokens were replaced",
     [](Dialogue& d, Sizes s) { edit_after(d, s.prefix, 3); }, true},
    {"state-taken-back", "the last prompt less one token",
     [](Dialogue& d, Sizes s) { d.judge(cut_by(sent_prefix(d, s), 1)); }},
    {"state-taken-back", "an edit just after the end of an earlier turn",
     [](Dialogue& d, Sizes s) {
       const Pieces second = d.longer(sent_prefix(d, s), 8);
       d.send(second);
       d.judge(d.longer(cut_by(second, 7), 1));
     }},
    {"state-taken-back", "a prompt from which 6 tokens were deleted",
     [](Dialogue& d, Sizes s) {
       Pieces text = d.new_text(s.prefix + 48);
       d.send(text);
       text.erase(text.end() - 46, text.end() - 40);
       d.judge(d.longer(text, 1));
     }},

    {"state-taken-far-back", "an edit far before the end of the last prompt",
     [](Dialogue& d, Sizes s) { edit_after(d, s.prefix, s.distant()); }},
    {"state-taken-far-back", "a return to an earlier turn after a long one",
     [](Dialogue& d, Sizes s) { branch_after(d, s, s.distant()); }, true},
    // Sliding caches have room for a batch beyond the window, and paged caches resume at a page.
    {"state-taken-far-back", "an edit several batches before the end of the last prompt",
     [](Dialogue& d, Sizes s) {
       const uint64_t kept = std::min(round_up(s.prefix, 256) + 1, s.room - s.distant());
       edit_after(d, kept, std::min(s.window + 800, s.room - kept));
     }},

    // Its last token has to run again, which is the shortest way back.
    {"state-repeated", "a prompt that is sent twice",
     [](Dialogue& d, Sizes s) { d.judge(sent_prefix(d, s)); }, true},

    after_unrelated_prompts,
    {"state-unrelated", "a short prompt after an unrelated long one and its reply",
     [](Dialogue& d, Sizes s) {
       d.reply_to(d.new_text(s.prefix), s.steps);
       d.judge(d.new_text(10));
     }},
};

}  // namespace

std::vector<History> histories_of(std::string_view kind, bool quick) {
  std::vector<History> found;
  for (const History& history : all_histories) {
    if (history.kind == kind && (history.in_quick_runs || !quick)) found.push_back(history);
  }
  return found;
}

}  // namespace plumb
