from motewise.files.gateways.known import GatewaySettings as GatewaySettings  # MOVED
