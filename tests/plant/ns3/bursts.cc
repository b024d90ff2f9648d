// Bursts of unslotted 802.15.4 CSMA/CA in ns-3. Node 0 is the gateway, and all send at 0 dBm.
//
// In:  devices bursts payload_bytes macMinBE macMaxBE macMaxCSMABackoffs macMaxFrameRetries,
//      the loss in dB between each two nodes, and each burst's start times in microseconds.
// Out: for each burst and device, the microseconds until its frame first arrived, or -1.
//      The last line is the processor time of the simulation, in seconds.
#include <ns3/core-module.h>
#include <ns3/lr-wpan-module.h>
#include <ns3/mobility-module.h>
#include <ns3/propagation-module.h>
#include <ns3/spectrum-module.h>

#include <ctime>
#include <iostream>
#include <vector>

using namespace ns3;

static const int SECONDS_APART = 20;
static int devices;
static std::vector<double> arrivals;

static Mac16Address address(int node) {
  uint8_t bytes[2] = {uint8_t((node + 1) >> 8), uint8_t(node + 1)};
  Mac16Address result;
  result.CopyFrom(bytes);
  return result;
}

static void received(McpsDataIndicationParams frame, Ptr<Packet>) {
  uint8_t bytes[2];
  frame.m_srcAddr.CopyTo(bytes);
  int burst = int(Simulator::Now().GetSeconds()) / SECONDS_APART - 1;
  double &arrival = arrivals[burst * devices + (bytes[0] << 8 | bytes[1]) - 2];
  if (arrival < 0)
    arrival = (Simulator::Now() - Seconds((burst + 1) * SECONDS_APART)).GetNanoSeconds() / 1e3;
}

static void report(Ptr<LrWpanMac> mac, int payload) {
  McpsDataRequestParams request;
  request.m_srcAddrMode = request.m_dstAddrMode = SHORT_ADDR;
  request.m_dstPanId = 0;
  request.m_dstAddr = address(0);
  request.m_txOptions = TX_OPTION_ACK;
  mac->McpsDataRequest(request, Create<Packet>(payload));
}

int main() {
  int bursts, payload, least, most, backoffs, retries;
  std::cin >> devices >> bursts >> payload >> least >> most >> backoffs >> retries;
  auto channel = CreateObject<SingleModelSpectrumChannel>();
  auto losses = CreateObject<MatrixPropagationLossModel>();
  channel->AddPropagationLossModel(losses);

  std::vector<Ptr<LrWpanNetDevice>> radios;
  std::vector<Ptr<MobilityModel>> places;
  for (int node = 0; node <= devices; node++) {
    auto radio = CreateObject<LrWpanNetDevice>();
    radio->SetAddress(address(node));
    radio->SetChannel(channel);
    CreateObject<Node>()->AddDevice(radio);
    places.push_back(CreateObject<ConstantPositionMobilityModel>());
    radio->GetPhy()->SetMobility(places.back());
    radio->GetCsmaCa()->SetMacMaxBE(most);
    radio->GetCsmaCa()->SetMacMinBE(least);
    radio->GetCsmaCa()->SetMacMaxCSMABackoffs(backoffs);
    radio->GetMac()->SetMacMaxFrameRetries(retries);
    // ns-3 takes any ACK that bears its sequence number, so no two devices start with the same.
    radio->GetMac()->m_macDsn = SequenceNumber8(node);
    radios.push_back(radio);
  }
  radios[0]->GetMac()->SetMcpsDataIndicationCallback(MakeCallback(&received));
  for (auto from : places)
    for (auto to : places) {
      double loss;
      std::cin >> loss;
      losses->SetLoss(from, to, loss, false);
    }
  for (int burst = 0; burst < bursts; burst++)
    for (int node = 1; node <= devices; node++) {
      double start;
      std::cin >> start;
      Time at = Seconds((burst + 1) * SECONDS_APART) + NanoSeconds(int64_t(1e3 * start));
      Simulator::Schedule(at, &report, radios[node]->GetMac(), payload);
    }

  arrivals.assign(bursts * devices, -1);
  std::clock_t started = std::clock();
  Simulator::Run();
  double seconds = double(std::clock() - started) / CLOCKS_PER_SEC;
  for (double arrival : arrivals) std::cout << arrival << "\n";
  std::cout << seconds << "\n";
  Simulator::Destroy();
}
