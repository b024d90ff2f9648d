// Runs the real Zigbee2MQTT with a fake radio. Its data folder holds `devices.json`.
//
// A line on standard input is {name, quantity, value, report}: the device now measures that value,
// and sends it if `report`. Each request that a device takes is printed as a line of JSON.

const { EventEmitter } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { Zcl } = require("zigbee-herdsman");
const { Adapter } = require("zigbee-herdsman/dist/adapter");

const folder = process.env.ZIGBEE2MQTT_DATA;
const devices = JSON.parse(fs.readFileSync(path.join(folder, "devices.json")));
const COORDINATOR = "0x00124b0000000001", AWAKE_MS = 5000;
const QUANTITIES = {
  temperature: { cluster: 0x0402, attribute: 0, type: Zcl.DataType.INT16, scale: 100 },
  humidity: { cluster: 0x0405, attribute: 0, type: Zcl.DataType.UINT16, scale: 100 },
  co2: { cluster: 0x040d, attribute: 0, type: Zcl.DataType.SINGLE_PREC, scale: 1e-6 },
  battery: { cluster: 0x0001, attribute: 0x21, type: Zcl.DataType.UINT8, scale: 2 },
};
const say = (line) => console.log(JSON.stringify(line));

function record(id, type, ieeeAddr, nwkAddr, clusters, more) {
  const endpoint = { profId: 260, epId: 1, devId: 770, inClusterList: clusters, outClusterList: [], clusters: {}, binds: [], configuredReportings: [], meta: {} };
  return JSON.stringify({ id, type, ieeeAddr, nwkAddr, manufId: 0, epList: [1], endpoints: { 1: endpoint }, interviewState: "SUCCESSFUL", meta: {}, ...more });
}

const database = path.join(folder, "database.db");
if (!fs.existsSync(database)) {
  fs.writeFileSync(database, [
    record(1, "Coordinator", COORDINATOR, 0, []),
    ...devices.map((device, at) => record(
      at + 2, device.mains ? "Router" : "EndDevice", device.address, at + 1,
      [0, ...Object.keys(device.values).map((name) => QUANTITIES[name].cluster)],
      { modelId: device.model, manufName: device.maker, powerSource: device.mains ? "Mains (single phase)" : "Battery" },
    )),
  ].join("\n"));
}

function measured(device, name) {
  const { attribute, type, scale } = QUANTITIES[name], value = device.values[name] * scale;
  return { attrId: attribute, status: 0, dataType: type, attrData: scale < 1 ? value : Math.round(value) };
}

class Radio extends EventEmitter {
  hasZdoMessageOverhead = false;
  manufacturerID = 0;
  async start() { return "resumed"; }
  async stop() {}
  async supportsBackup() { return false; }
  async permitJoin() {}
  async sendZclFrameToAll() {}
  async getCoordinatorIEEE() { return COORDINATOR; }
  async getCoordinatorVersion() { return { type: "fake", meta: {} }; }
  async getNetworkParameters() { return { panID: 0x1a62, extendedPanID: "0xdddddddddddddddd", channel: 11, nwkUpdateID: 0 }; }
  async sendZdo(_, address) { return this.reach(address) && [0, {}]; }

  async sendZclFrameToEndpoint(_, address, __, { command, cluster, payload, header }) {
    if (command.name === "defaultRsp") return undefined;
    const device = this.reach(address);
    const nameOf = (id) => Object.keys(device.values).find((name) => QUANTITIES[name].cluster === cluster.ID && QUANTITIES[name].attribute === id);
    const answer = (name, body) => this.send(device, cluster.ID, name, body, header.transactionSequenceNumber);
    say({ name: device.name, command: command.name, cluster: cluster.name, payload });
    if (command.name === "read") {
      return answer("readRsp", payload.map(({ attrId }) => nameOf(attrId) ? measured(device, nameOf(attrId)) : { attrId, status: Zcl.Status.UNSUPPORTED_ATTRIBUTE }));
    }
    if (command.name === "configReport") {
      return answer("configReportRsp", payload.map(({ attrId }) => ({ attrId, direction: 0, status: device.refuses ? Zcl.Status.UNREPORTABLE_ATTRIBUTE : 0 })));
    }
    return answer("defaultRsp", { cmdId: command.ID, statusCode: 0 });
  }

  reach(address) {
    const device = devices[address - 1];
    if (!device.mains && !(Date.now() < device.sentAt + AWAKE_MS)) throw new Error("the device sleeps");
    return device;
  }

  send(device, clusterID, command, body, number = 0) {
    const frame = Zcl.Frame.create(Zcl.FrameType.GLOBAL, Zcl.Direction.SERVER_TO_CLIENT, true, undefined, number, command, clusterID, body, {});
    const payload = {
      clusterID, address: devices.indexOf(device) + 1, header: frame.header, data: frame.toBuffer(),
      endpoint: 1, destinationEndpoint: 1, linkquality: 60 + Math.floor(40 * Math.random()), groupID: 0, wasBroadcast: false,
    };
    setImmediate(() => this.emit("zclPayload", payload));
    return payload;
  }
}

const radio = new Radio();
Adapter.create = async () => radio;

let sequence = 0;
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const { name, quantity, value, report } = JSON.parse(line), device = devices.find((each) => each.name === name);
  device.values[quantity] = value;
  if (!report) return;
  device.sentAt = Date.now();
  radio.send(device, QUANTITIES[quantity].cluster, "report", [measured(device, quantity)], ++sequence % 256);
});

const { Controller } = require("zigbee2mqtt/dist/controller");
const controller = new Controller(async () => {}, async (code) => process.exit(code));
process.on("SIGTERM", () => controller.stop());
controller.start().then(() => say({ ready: true }));
