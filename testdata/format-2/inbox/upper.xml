<measCollecFile><measData><managedElement localDn="B"/>
<measInfo measInfoId="cell"><granPeriod duration="PT3600S" endTime="2026-03-03T01:00:00Z"/><measTypes>ATT</measTypes><measValue measObjLdn="Cell=1"><measResults>3</measResults></measValue></measInfo>
</measData></measCollecFile>
