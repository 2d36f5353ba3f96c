#pragma once

#include "conformance/scenarios/nodes/nodes_fixture.h"

namespace plumb {

class MpiTest : public NodesTest {
 protected:
  void SetUp() override {
    if (PLUMB_HAS_MPI == 0) GTEST_SKIP() << "this build has no MPI";
    if (!find_in_path("mpirun")) GTEST_SKIP() << "there is no mpirun";
    if (!own_network()) GTEST_SKIP() << "no network namespace can be made for mpirun";
    launch.variables.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                             {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                             // Shared memory and loopback only.
                             {"OMPI_MCA_pml", "ob1"},
                             {"OMPI_MCA_btl", "self,vader"},
                             {"OMPI_MCA_oob_tcp_if_include", "lo"},
                             // Launchers that start at once race to make a common folder.
                             {"OMPI_MCA_orte_tmpdir_base", home.path()},
                             {"OMPI_MCA_odls_base_sigkill_timeout", "0"}});
  }

  // mpirun opens a port of its own on every interface, so it gets a network of its own.
  Words mpirun(int ranks) const {
    return own_network().value_or(Words()) +
           Words{find_in_path("mpirun").value(), "--oversubscribe", "--bind-to", "none", "-np",
                 std::to_string(ranks)};
  }
};

}  // namespace plumb
