// Other engines are played by scripts, which note their arguments in the file `calls`.
#include <csignal>
#include <filesystem>

#include "base/json_text.h"
#include "conformance/scenarios/nodes/nodes_fixture.h"
#include "platform/file.h"
#include "platform/pause.h"
#include "platform/process.h"

namespace plumb {
namespace {

const std::string llama_bench_speeds =
    R"(echo '[{"build_commit": "abc", "n_gen": 0, "avg_ts": 200}, )"
    R"({"build_commit": "abc", "n_gen": 2, "avg_ts": 50}]')";

class Peers : public NodesTest {
 protected:
  std::string script(const std::string& name, const std::string& body,
                     const std::string& help = "usage") const {
    const std::string path = folder.write(
        name, "#!/bin/sh\ncase $1 in --help) echo '" + help + "'; exit;; worker) exit;; esac\n" +
                  "(IFS=,; echo \"${0##*/},$*\") >> calls\n" + body + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  static Words bench(const std::string& flags, const Words& peers) {
    Words line = words("bench small.gguf --prompt-tokens 4 --steps 2 --threads 1 " + flags);
    for (const std::string& peer : peers) line.insert(line.end(), {"--peer", peer});
    return line;
  }

  std::string calls() const { return file_bytes(folder.path("calls")); }

  // The peer hangs in the second configuration, so the signal comes at a known point.
  void expect_results_after(int signal) {
    const std::string peer = script(
        "llama-bench", "case $* in *' -d '*) echo $$ > new; mv new pid; exec sleep 600;; esac\n" +
                           llama_bench_speeds);
    Program sweep(bench("--repeats 1 --depth 0,1,2 --out out.json", {peer}), launch);
    const double deadline = monotonic_seconds() + launch.deadline_seconds;
    while (!path_exists(folder.path("pid")) && monotonic_seconds() < deadline)
      must(pause_for(0.01));
    sweep.send(signal);
    EXPECT_NE(sweep.finish().status, 0);
    await_end(std::stoi(file_bytes(folder.path("pid"))));
    plumb_json("report out.json --out out.html").success();
    const Json saved = must(parse_json(file_bytes(folder.path("out.json")), "out.json"));
    EXPECT_EQ(saved["ok"].boolean(), false);
    finding_with(saved, "interrupted");
    EXPECT_EQ(saved["runs"].items().at(0)["peers"].items().size(), 1U);
  }
};

TEST_F(Peers, TakeTurnsWithOurJobAndFlagsOfTheirOwn) {
  const std::string first = script("my tools/llama-bench", llama_bench_speeds);
  const std::string second = script("my tools/other", llama_bench_speeds);
  const Json document =
      plumb_json(bench("--repeats 2", {first, "llama-bench='" + second + "' -m 'a $b.gguf'"}))
          .success();
  const std::string job = ",-t,1,-r,1,-o,json,-p,4,-n,2\n";
  const std::string turn = "llama-bench,-m,small.gguf" + job + "other,-m,a $b.gguf" + job;
  EXPECT_EQ(calls(), turn + turn);
  const Json& run = document["runs"].items().at(0);
  ASSERT_EQ(run["peers"].items().size(), 2U);
  const Json& peer = run["peers"].items()[0];
  EXPECT_EQ(text_of(peer["name"]), "llama.cpp abc");
  EXPECT_EQ(peer["prompt_tokens_per_s"].number(), 200);
  EXPECT_EQ(peer["generate_tokens_per_s"].number(), 50);
  EXPECT_DOUBLE_EQ(peer["generate_ratio"].number().value_or(0),
                   run["generate_tokens_per_s"].number().value_or(1) / 50);
}

TEST_F(Peers, EachLlamaBenchIsGivenADepthInItsOwnWay) {
  plumb_json(bench("--repeats 1 --depth 3",
                   {script("llama-bench", llama_bench_speeds),
                    script("ik-llama-bench", llama_bench_speeds, "  -gp <pp,tg>")}))
      .success();
  EXPECT_TRUE(contains(calls(), ",-p,4,-n,2,-d,3\nik-")) << calls();
  EXPECT_TRUE(calls().ends_with(",-p,0,-n,0,-gp,3,2\n")) << calls();
}

TEST_F(Peers, ALlamaBenchWithRpcGetsAServerForEachFurtherNode) {
  const std::string peer = script("bin/llama-bench", llama_bench_speeds, "  -rpc, --rpc <servers>");
  script("bin/ggml-rpc-server",
         "echo $$ > pid; exec python3 -c 'import socket, sys, time\n"
         "server = socket.create_server((sys.argv[1], int(sys.argv[2]))); time.sleep(60)' $2 $4");
  const Words line = bench("--repeats 1 --nodes 2 --split layers --link gigabit", {peer});
  const Json document = plumb_json(line).success();
  EXPECT_EQ(text_of(document["runs"].items().at(0)["peers"].items().at(0)["name"]),
            "llama.cpp abc RPC");
  EXPECT_TRUE(calls().starts_with("ggml-rpc-server,-H,127.0.0.1,-p,")) << calls();
  for (const char* part : {",-t,1,-d,CPU\nllama-bench,", ",--rpc,127.0.0.1:", ",-ngl,2,"})
    EXPECT_TRUE(contains(calls(), part)) << calls();
  await_end(std::stoi(file_bytes(folder.path("pid"))));

  script("bin/ggml-rpc-server", "echo no such device; exit 1");
  const Json failed = finding_with(plumb_json(line).success(), "peer-failed");
  EXPECT_EQ(text_of(failed["evidence"]["last_output"]), "no such device");
}

TEST_F(Peers, DllamaRunsOnAsManyNodesAsWeDo) {
  const std::string dllama =
      script("dllama",
             "echo 'Eval 30 ms Sync 10 ms | Sent 9 kB Recv 9 kB | (4 tokens)'\n"
             "echo 'Pred 20 ms Sync 5 ms | Sent 9 kB Recv 9 kB | a'");
  plumb_json(bench("--repeats 1", {dllama})).failure("bad-usage", 2);  // It has no .m file.
  const Json document =
      plumb_json(bench("--repeats 1 --nodes 2 --split rows", {"./dllama --model x.m"})).success();
  const Json& peer = document["runs"].items().at(0)["peers"].items().at(0);
  EXPECT_EQ(peer["prompt_tokens_per_s"].number(), 100);
  EXPECT_EQ(peer["generate_tokens_per_s"].number(), 40);
  for (const char* part : {"dllama,inference,--model,x.m,--tokenizer,x.t,--buffer-float-type,q80,",
                           ",--nthreads,1,--workers,127.0.0.1:"}) {
    EXPECT_TRUE(contains(calls(), part)) << calls();
  }
}

TEST_F(Peers, OneThatFailsIsQuotedAndCostsUsNoRun) {
  const std::pair<const char*, const char*> endings[] = {
      {"exit 3", "exit status 3"}, {"kill -9 $$", "signal 9"}, {"exit 0", "no speeds"}};
  for (const auto& [ending, problem] : endings) {
    folder.write("calls", "");
    // More than a pipe holds, on both streams.
    const std::string peer = script(
        "llama-bench", std::string("seq 30000; seq 30000 >&2; echo last words >&2; ") + ending);
    const Ending outcome = plumb_json(bench("--repeats 2", {peer}));
    const Json finding = outcome.failure("peer-failed");
    EXPECT_TRUE(contains(text_of(finding["message"]), problem)) << text_of(finding);
    EXPECT_TRUE(text_of(finding["evidence"]["last_output"]).ends_with("\n30000"));
    EXPECT_TRUE(text_of(finding["evidence"]["last_errors"]).ends_with("\nlast words"));
    EXPECT_EQ(outcome.json()["runs"].items().at(0)["repeats"].count(), 2U);
    EXPECT_EQ(calls().find('\n'), calls().size() - 1) << "it gets no second turn";
  }
}

TEST_F(Peers, OneThatCannotRunIsAFinding) {
  folder.write("not executable/llama-bench", "");
  for (const char* peer : {"./absent/llama-bench", "not executable/llama-bench"}) {
    plumb_json(bench("--repeats 1", {peer})).failure("peer-failed");
  }
  for (const char* peer : {"./unknown", "'llama-bench", " "}) {
    plumb_json(bench("--repeats 1", {peer})).failure("bad-usage", 2);
  }
}

TEST_F(Peers, CtrlCEndsThemAndOutHasTheFinishedRuns) { expect_results_after(SIGINT); }
TEST_F(Peers, AKillEndsThemAndOutHasTheFinishedRuns) { expect_results_after(SIGKILL); }

}  // namespace
}  // namespace plumb
